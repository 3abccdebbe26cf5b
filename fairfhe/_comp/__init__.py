"""What Comp's half of every method builds on: its session, its checks, and its plain statistics."""
