"""Opening a run, the Python functions, `doctor`, and what running on Prefect needs."""
