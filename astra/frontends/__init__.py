"""The ways of using astra. Each starts runs and shows their events."""
