"""Calling tools with generated arguments, to find bugs without a test."""
