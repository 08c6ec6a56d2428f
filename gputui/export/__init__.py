"""Data for other programs: JSON, CSV, HTML, profiles and nvidia-smi's layout."""
