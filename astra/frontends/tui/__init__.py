"""The full-screen front end. It uses asyncio, for Textual. The agent's work stays on the chat's own thread."""
