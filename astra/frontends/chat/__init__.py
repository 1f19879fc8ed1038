"""A conversation, whichever front end shows it: the controller, the commands, and the plain REPL."""
