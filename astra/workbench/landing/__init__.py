"""Landing: committing the agent's work on a branch of the user's repository, and switching to that branch.

The work is in the user's folder already, so nothing is checked out. New commits are built on top of the user's HEAD,
and then the index and HEAD move to them. Start reading at `plan.py`.
"""
