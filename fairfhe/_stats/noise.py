"""The names of figures.py that describe a randomised column."""

from .figures import LaplaceNoise, Noise, RandomisedResponse

__all__ = ["LaplaceNoise", "Noise", "RandomisedResponse"]
