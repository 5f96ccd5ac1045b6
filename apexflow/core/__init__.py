"""Profiles: the owner's prompt plus a value for each agent slot."""
