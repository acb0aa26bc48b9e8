"""What the interface holds and does, without the interface: servers, explored calls, open files and runs."""
