"""The chat as an agent for editors, over the Agent Client Protocol. Only `astra acp` imports this package."""
