"""The client for the Model Context Protocol. Only `connection` and `transports` import its library, which is slow."""
