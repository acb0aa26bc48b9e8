"""What the run view shows, without widgets."""
