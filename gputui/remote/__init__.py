"""Other nodes, reached through an agent at the far end of a pipe."""
