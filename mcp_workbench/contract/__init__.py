"""What a server promises: locks, differences, audits and cost."""
