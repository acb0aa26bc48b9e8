"""Writing steps: names, suggested checks, captures, volatile values, secrets and starters."""
