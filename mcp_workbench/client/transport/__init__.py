"""How messages travel: a child process, or HTTP."""
