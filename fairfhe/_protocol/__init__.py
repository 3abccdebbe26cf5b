"""What the parties say to each other: the questions, the messages and their order, and ML's guard on its answers."""
