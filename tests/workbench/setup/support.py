import os


def give_away(workspace, owner=4321):
    """Tests that run as root would otherwise only ever try actions as root."""
    if not os.geteuid():
        for path in (workspace, *workspace.rglob("*")):
            os.lchown(path, owner, owner)


def files_in(workspace):
    found = (path.relative_to(workspace) for path in workspace.rglob("*"))
    return sorted(str(path) for path in found if path.parts[0] != ".git")


def seeds(astra):
    return sorted(path.name for path in astra.home.glob("state/setup-*"))
