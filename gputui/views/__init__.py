"""Turns data into styled lines. Knows no terminal."""
