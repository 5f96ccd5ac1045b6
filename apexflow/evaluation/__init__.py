"""Tasks, their splits and their scorers, and running and metering the agent on them."""
