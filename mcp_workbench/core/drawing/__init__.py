"""The drawing kit that all reports share: styled lines, Markdown, and an HTML page."""
