"""An audit as text, JSON, Markdown and SARIF."""
