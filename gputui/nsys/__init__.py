"""Nsight Systems: arming jobs, capturing windows, and reading reports."""
