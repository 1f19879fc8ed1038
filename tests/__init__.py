import os

os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")  # Its helper is an image that may be out of reach.
