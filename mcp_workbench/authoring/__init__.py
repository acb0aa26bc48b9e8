"""Writes steps and checks from what a server lists and returns."""
