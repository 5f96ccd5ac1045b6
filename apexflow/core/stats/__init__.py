"""The statistics behind each decision, as pure functions of scores."""
