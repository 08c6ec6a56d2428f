"""Versioned JSON lines: the one form in which the model is stored or sent."""
