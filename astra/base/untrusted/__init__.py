"""Looking at an untrusted workspace from the host: no link is followed, and nothing in it is run."""
