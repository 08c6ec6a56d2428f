"""Turns the model into styled lines, text and JSON."""
