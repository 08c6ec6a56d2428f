"""From evidence to findings. Everything here but `gathering` is a pure function."""
