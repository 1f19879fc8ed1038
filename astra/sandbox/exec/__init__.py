"""Running commands in a container, and ending the processes that they start."""
