"""The parts of reading hosts' configs. `host_configs` puts them together."""
