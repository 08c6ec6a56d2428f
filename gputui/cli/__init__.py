"""The commands. Each is imported only when it runs."""
