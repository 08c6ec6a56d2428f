"""The data, the requests, the Source protocol and the table of metrics."""
