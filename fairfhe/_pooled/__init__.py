"""What the methods share in which Comp encrypts the whole table."""
