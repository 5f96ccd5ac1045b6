"""The workspace's record on disk."""
