"""The guesses behind `fairfhe init`. `draft.plan_draft` takes them in order."""
