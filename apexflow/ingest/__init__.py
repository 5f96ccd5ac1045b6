"""From log files to stored traces, and removing traces for good."""
