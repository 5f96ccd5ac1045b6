"""The checks that run the agent or read the record. Their decisions are in `trust`."""
