"""Getting calls to succeed: what tools are for, which values to try, and in what order to call."""
