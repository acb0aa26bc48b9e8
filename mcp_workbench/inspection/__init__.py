"""`inspect`: what a server lists, for the terminal and as a page to publish."""
