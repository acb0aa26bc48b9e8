"""The rules, by what they look at. A rule is a function under `@rule`."""
