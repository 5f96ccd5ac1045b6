"""What the owner's agent imports in production: neither Prefect, pandas nor DuckDB."""
