"""The report of a run: its records, its page and its files."""
