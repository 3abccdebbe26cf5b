"""The sizes that every method keeps to. docs/scenarios.md lists them."""

MAX_ROWS = 100_000_000
MAX_TERMS = 500
