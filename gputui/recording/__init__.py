"""Recordings: writing them, reading them, and deciding what goes into them."""
