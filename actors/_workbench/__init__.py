"""`fairfhe open`: pages in a browser, as a thin layer over the library. A folder's files are their only state."""
