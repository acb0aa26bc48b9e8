"""Turning observed calls into steps: their captures, their checks, and the replay that loosens and verifies them."""
