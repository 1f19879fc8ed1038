"""Finding the commands that test a project, and judging their results. The caller runs them, in the sandbox."""
