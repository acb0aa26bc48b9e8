"""Other tools' files, translated into native data that keeps their lines."""
