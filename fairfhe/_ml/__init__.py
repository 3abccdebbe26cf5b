"""What ML's half of every method builds on. Nothing here can reach a secret key."""
