"""What templates, paths and CEL stand for."""
