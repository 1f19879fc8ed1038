"""Names the files that may never go into a bundle, even if git does not ignore them."""

from astra.storage.trees.rules import git_folder
from astra.workbench.guard.names import is_env_path


def is_private(path: str) -> bool:
    return is_env_path(path) or bool(git_folder(path))
