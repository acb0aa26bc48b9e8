"""What looks on at a run without changing it: coverage and tracing."""
