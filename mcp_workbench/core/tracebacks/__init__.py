"""Reading the tracebacks that servers and programs print."""
