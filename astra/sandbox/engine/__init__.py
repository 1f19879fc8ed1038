"""What the Docker engine holds: containers, images, volumes and snapshots."""
