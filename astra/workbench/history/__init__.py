"""A session's checkpoints: recording them, turning them into patches, forking from them and dropping old ones."""
