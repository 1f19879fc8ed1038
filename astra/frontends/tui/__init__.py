"""The full-screen front end. It alone uses asyncio, for Textual. The agent's work stays on the chat's own thread."""
