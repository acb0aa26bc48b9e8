"""Which server is meant: settings, targets, saved servers and hosts' configs. Nothing here opens a socket."""
