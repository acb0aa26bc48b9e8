"""`mock`: a server that stands in for another, from a recording or a contract."""
