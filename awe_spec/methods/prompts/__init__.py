"""Methods that learn prompt vectors from the shots, with the model's weights frozen."""
