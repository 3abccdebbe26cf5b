"""The search for a less discriminatory alternative. docs/reference/search.md has the method."""
