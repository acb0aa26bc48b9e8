"""Load tests: scheduling and statistics."""
