"""What astra keeps on disk: conversations in `sessions`, and the contents of folders in `trees`."""
