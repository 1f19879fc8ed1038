"""The full-screen front end. Only here is there asyncio, which Textual needs; the work stays on its thread."""
