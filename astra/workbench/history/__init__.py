"""What a session did, step by step: recording it, showing it, taking it back and passing it on."""
