"""Other programs, each behind one module."""
