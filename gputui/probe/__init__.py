"""Puts the hook into a job, and reads what it reports."""
