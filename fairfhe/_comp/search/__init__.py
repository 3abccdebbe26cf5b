"""The search for a less discriminatory alternative, as Comp conducts it. docs/search.md has the method."""
