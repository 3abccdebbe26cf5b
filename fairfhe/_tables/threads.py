"""How a large table is parted among threads."""

ROWS_PER_THREAD = 65_536  # few enough for temporary arrays to stay in the cache
BYTES_FOR_THREADS = 10_000_000  # a smaller file is read by one thread
