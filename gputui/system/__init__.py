"""What any program needs: deadlines, subprocesses, signals, files, text, units and masking."""
