"""The blind check of ML's file against the results that Comp knows already."""
