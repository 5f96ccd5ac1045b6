"""Releases, and the moves of the live pointer."""
