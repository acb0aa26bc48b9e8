"""What is wrong with a collection, found without running it."""
