"""A bundle is one file that lets someone else run a session again. Whatever is read from one is untrusted."""
