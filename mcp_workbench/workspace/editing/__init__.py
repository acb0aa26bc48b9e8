"""What the Edit view shows and does, without widgets."""
