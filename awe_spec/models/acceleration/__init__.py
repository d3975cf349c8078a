"""Fast paths. Each has a plain PyTorch twin, which it is checked against. Start at `fast_paths.py`."""
