"""Skills and custom commands: finding them, reading them as plain text, and wording them for the model.

`library.find_skills` is the entry point. Nothing that such a file says is run or followed on the host.
"""
