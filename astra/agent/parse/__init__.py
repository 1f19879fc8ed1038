"""Finding the action in a model's reply."""
