"""Failed runs, grouped into the ways in which the agent fails."""
