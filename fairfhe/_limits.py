"""The sizes that every method keeps to. docs/reference/scenarios.md lists them."""

MAX_ROWS = 100_000_000  # that a message may describe
MOST_ROWS_RUN = 10_000_000  # in docs/benchmarks.md
MAX_TERMS = 500
MAX_TERMS_AT_ML = 255  # with the target, a row of the matrix then fits one of 16 lanes
MAX_TERMS_BOOTSTRAPPED = 31  # where ML also inverts. More would take days
MAX_TERMS_STEPPED = 127  # where it only steps. With the intercept, they fill the slots that a bootstrap keeps
MAX_TERMS_SPLIT_LOGISTIC = 255  # of ML's. The totals of a larger Hessian would fill a worker's memory
MAX_TERMS_WHITENED = 2048  # of an odds ratio's controls and fixed effects on split data, which are dense once rotated
MAX_SEGMENTS = 200  # of one column
LEAST_JUDGED_SHARE = 0.02  # of the rows. A smaller group can fail, but need not be cleared
MIN_CELL = 11  # the fewest people that a figure may describe, as in published health statistics
