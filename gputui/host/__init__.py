"""This machine and its processes, as /proc shows them."""
