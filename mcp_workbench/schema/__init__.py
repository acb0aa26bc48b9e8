"""JSON Schema: references, validation, examples and the form model."""
