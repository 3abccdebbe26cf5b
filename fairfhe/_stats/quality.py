"""The AUC of ranks.py."""

from .ranks import auc_of_counts

__all__ = ["auc_of_counts"]
