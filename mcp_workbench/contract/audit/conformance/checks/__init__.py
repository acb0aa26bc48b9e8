"""The checks, by subject. They run in the order in which they are written."""
