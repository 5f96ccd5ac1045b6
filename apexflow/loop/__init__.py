"""The tick: what to improve next, the search, and the budget."""
