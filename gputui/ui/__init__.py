"""The live screen. Only app, canvas and terminal know Textual; the rest is plain Python."""
