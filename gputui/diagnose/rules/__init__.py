"""One module for each finding. Its `RULE` is picked up by itself."""
