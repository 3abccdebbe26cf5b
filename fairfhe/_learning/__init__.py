"""The learners that train under encryption, and the interface that they are written against."""
