"""What results rest on: making a lock's entries, and judging whether they are still current."""
