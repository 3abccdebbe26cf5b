"""Which rows count, and how their columns are read, at Comp and at the holder."""
