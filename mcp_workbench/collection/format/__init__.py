"""The keys of a collection, described once for both the loader and the published JSON Schema."""
