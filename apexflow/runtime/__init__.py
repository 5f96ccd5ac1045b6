"""What running on Prefect needs besides flows and tasks: a server, deployments, schedules and Dask."""
