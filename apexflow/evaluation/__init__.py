"""Tasks, their splits, and the seal on those that are held out."""
