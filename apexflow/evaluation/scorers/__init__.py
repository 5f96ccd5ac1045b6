"""From what the agent returned to a number from 0 to 1."""
