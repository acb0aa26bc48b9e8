"""Turns the engine's events and results into console text, JSON, JUnit and history."""
