"""Finding the project's own checks, and judging what they print."""
