"""Checks a workspace with a few calls, before a run spends hundreds."""
