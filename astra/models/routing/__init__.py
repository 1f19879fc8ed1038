"""Optional advice from the Jev service, and the automatic choice of a model that builds on it."""
