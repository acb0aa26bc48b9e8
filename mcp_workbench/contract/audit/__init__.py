"""Faults in a contract, found without calling a tool. `auditing` is the way in."""
