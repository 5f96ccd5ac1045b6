"""The ways to run an agent: the built-in one, a function, a command or a URL."""
