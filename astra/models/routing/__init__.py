"""Optional decisions about a request: Jev, and the automatic choice of a model."""
