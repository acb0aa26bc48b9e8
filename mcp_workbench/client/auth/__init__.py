"""OAuth: using tokens, keeping them, and signing in."""
