"""What a server promises: locks, differences, audits, cost and documentation."""
