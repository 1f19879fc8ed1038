"""Which tests passed and failed, from a runner's report or its output. Both are untrusted."""
