"""Finding which of a container's own files have changed."""
