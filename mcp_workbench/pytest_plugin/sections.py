"""The names of what the plugin adds to pytest's reports."""

WARNINGS_SECTION = "workbench warnings"
