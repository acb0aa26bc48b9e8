"""Building blocks that know nothing of servers or collections."""
