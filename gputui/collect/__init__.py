"""Reads the driver and /proc into the model. Formats nothing."""
