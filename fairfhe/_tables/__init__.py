"""The tables that users bring: their files, their cells and their columns."""
