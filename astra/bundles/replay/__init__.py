"""Running the steps of a bundle again, and reporting what came out differently."""
