"""Carrying steps out: their order, one step's attempts, its call, and the servers that it goes to."""
