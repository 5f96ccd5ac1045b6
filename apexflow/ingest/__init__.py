"""Recorded runs of the agent: reading them in, and choosing those to learn from."""
