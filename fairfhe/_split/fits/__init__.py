"""An audit's fits on split data."""
