"""The guesses behind `fairfhe init`. draft.py takes them in order."""
