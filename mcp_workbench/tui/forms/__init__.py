"""Widgets for the form model in `schema.form`."""
