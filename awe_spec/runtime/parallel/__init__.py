"""Running one graph on several devices, a Ray cluster or independent shards."""
