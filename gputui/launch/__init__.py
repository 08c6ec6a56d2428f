"""Starts the user's command with gputui's own work beside it, where the job does not notice."""
