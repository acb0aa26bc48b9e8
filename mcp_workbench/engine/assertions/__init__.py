"""Judging an answer: checks, their operators, snapshots and baselines."""
