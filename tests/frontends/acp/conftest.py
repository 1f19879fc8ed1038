from tests.mcp.conftest import remote

__all__ = ["remote"]
