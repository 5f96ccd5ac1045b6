"""Records, settings and statistics. They are quick to import, and know of no other package."""
