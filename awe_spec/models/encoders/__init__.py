"""Image and text encoders. Methods use these, and never name a model's layers."""
