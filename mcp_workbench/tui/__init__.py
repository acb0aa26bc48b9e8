"""The terminal interface. It is the only package that imports Textual."""
