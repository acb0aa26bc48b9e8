"""Reading the rows of `--data`."""
