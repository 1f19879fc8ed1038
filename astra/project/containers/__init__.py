"""Reading what a project says of its containers. Only a safe subset is taken, and the rest is named as ignored."""
