"""`apexflow report`: one HTML file, with no script and nothing to fetch."""
