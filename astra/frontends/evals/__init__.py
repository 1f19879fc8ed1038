"""Evaluations: broken repositories, hidden graders, and a record of how each run went."""
