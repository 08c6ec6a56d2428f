"""The views that open under the GPU and process tables."""
