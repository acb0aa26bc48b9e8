"""Small things that every layer needs: errors, secrets, safe text, files and folders."""
