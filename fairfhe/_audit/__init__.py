"""The audit itself, whatever the method: the five algorithms, and each party running them."""
