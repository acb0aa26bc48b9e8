"""The panes, and the three views that arrange them."""
