"""Prefect tasks: thin wrappers that add names, cache keys, progress and artifacts."""
