"""What changed between results."""
