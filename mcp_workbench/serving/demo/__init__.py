"""The demo server."""
