"""The rules that protect the host: which files never go into the sandbox, and which never come out unasked."""
