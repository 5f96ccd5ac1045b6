"""Reading the files that users bring, as rows."""
