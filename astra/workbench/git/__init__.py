"""The sandbox's private git directories, and how the agent's commits reach the user's repository.

The sandbox never sees the user's `.git`. It gets an *export*: a cleaned, read-only snapshot of the repository's refs,
HEAD, index, reachable objects, harmless settings and any merge or rebase in progress, from which `git-sync.sh` fills a
git directory of the sandbox's own.
"""
