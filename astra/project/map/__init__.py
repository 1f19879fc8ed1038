"""What astra knows of a repository before the model asks: its files, symbols and instructions."""
