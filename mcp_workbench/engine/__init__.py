"""Runs collections and emits events. Nothing here prints."""
