"""YAML with positions: a reader, a writer and an in-place editor. It knows nothing of collections."""
