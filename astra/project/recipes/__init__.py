"""Working out a project's dependencies and the commands that install them. `workbench.setup` runs those commands."""
