"""Running the agent on a task, and scoring what it returns."""
