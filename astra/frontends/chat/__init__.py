"""The interactive chat, whichever front end shows it: its controller, its commands and the plain REPL."""
