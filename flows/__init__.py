"""Prefect flows: the graph and nothing else."""
