"""What follows from frames: pure functions and plain containers."""
