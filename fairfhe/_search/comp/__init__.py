"""Comp's side of a search: it names the candidates and judges them."""
