"""The search for a less discriminatory alternative. docs/search.md has the method."""
