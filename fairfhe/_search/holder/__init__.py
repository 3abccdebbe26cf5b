"""The holder's side of a search: it fits and scores the candidates."""
