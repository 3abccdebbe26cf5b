"""The file formats, each read into a grid of cells."""
