"""The panes, and the four views that arrange them."""
