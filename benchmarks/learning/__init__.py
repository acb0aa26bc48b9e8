"""How good the suites are that `workbench learn` writes, counted by a relay."""
