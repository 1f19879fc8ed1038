"""The files that the sandbox sees at /workspace.

Usually they are the session's own copy of the user's folder, and astra syncs the two in both directions. Start with
`interface`, and then read `host` and `copied`. These words are used throughout:

A *tree* is a snapshot of a folder in the checkpoint store, named by its id. To *scan* a folder is to make its tree. A
*prefix* is a folder's relative path with a slash at its end, or "" for the top.

A *stand-in* is an empty file that the sandbox gets in place of a credential or an oversized file. *Private* files exist
only in the sandbox: its git directories, dependencies and caches. A *by-product* is an untracked file that only set-up
or astra's check wrote.

A *held* change waits in the session for `astra apply`. A *clash* is a change of the agent's that cannot be merged with
the user's.
"""
