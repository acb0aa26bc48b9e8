"""The Edit view: a tree of collections, a form for the selected part, and its result."""
