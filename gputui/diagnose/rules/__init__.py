"""One module for each finding, with its thresholds and their reasons. A new module is picked up by itself."""
