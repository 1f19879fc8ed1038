"""Describing a repository to the model: its facts, its most relevant files and its instruction files.

`context.RepoContext` is the entry point. An `Indexer` keeps a cached profile of every file up to date, and reads the
files in a worker process.
"""
