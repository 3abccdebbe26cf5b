"""The differentially private copy of ML's protected columns, which `[randomise]` in its policy asks for."""
