"""From a user's photos to a fitted model, through the same tasks as any spec."""
