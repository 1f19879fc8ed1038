"""The fixed paths that astra uses inside every container."""

WORKSPACE = "/workspace"
PRIVATE = "/dev/astra"
"""astra's own files in the container. It is a tmpfs under /dev, so not even its mount point is in a snapshot."""
EXTRA_MOUNTS = "/.astra"
"""The folder for mounts that are not part of the workspace."""
OWN_SKILLS = f"{EXTRA_MOUNTS}/skills"
"""A read-only copy of the skills in the user's home."""
