"""The guesses behind `fairfhe init`. `draft.py`, beside this folder, takes them in order."""
