"""The cards: reading them through NVML, and what follows from the readings."""
