"""What people read: tables, summaries and artifacts."""
