"""A table's columns in the roles that a scenario gives them: samples, terms, the matrix and the saved model."""
