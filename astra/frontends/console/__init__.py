"""Front ends that print: live progress for people, and JSON Lines for programs."""
