"""The collection format: its model, and reading and writing its YAML."""
