"""Using the dev container and the Compose services that a project declares, with the user's consent."""
