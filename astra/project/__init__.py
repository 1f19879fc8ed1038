"""Reading a repository without running any of it: its files, its map, its checks and its dependencies."""
