"""Testing a live server against the specification, by acting. `running` is the way in."""
