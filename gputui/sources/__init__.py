"""Where frames come from and where requests go."""
