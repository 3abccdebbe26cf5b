"""ML as a process of its own, and its workers."""
