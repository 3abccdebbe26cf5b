"""What protects ML's rows from Comp."""
