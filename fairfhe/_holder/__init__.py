"""The holder is whoever has the scores and the features: ML on split data, and Comp itself on a pooled table."""
