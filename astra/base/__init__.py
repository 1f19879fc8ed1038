"""General tools that the rest of astra stands on: threads, signals, files, text, redaction and untrusted folders."""
