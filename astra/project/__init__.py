"""Reading a repository without running any of it.

`map` describes it to the model, `checks` finds its test commands and judges their output, and `recipes` works out how
to install its dependencies. `declared` reads what the project itself says of both, in tox, nox or its CI workflow.
"""
