"""Finding the actions in a model's reply."""
