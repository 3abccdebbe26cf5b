"""What the cells of a column mean: numbers, levels, dates or ids."""
