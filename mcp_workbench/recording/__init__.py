"""`record`: a proxy between a client and a server, and the collection and recording that it writes."""
