"""The checks that run the agent or read the record. Their statistics are in `core.stats`."""
