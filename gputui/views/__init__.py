"""Turns state into styled lines or JSON values. Knows no terminal."""
