"""What changed between two contracts, and whom it breaks. `compare` is the way in."""
