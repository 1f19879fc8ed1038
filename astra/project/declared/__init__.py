"""How a project says that it is tested: in tox, nox, Hatch, PDM or its CI workflow.

Each file is read as untrusted data of bounded size, and none is run.
"""

import re
from collections.abc import Iterator

from astra.project.declared import nox, task_runners, tox, workflows
from astra.project.declared.declaration import Declaration
from astra.project.manifests import Folder, parse_python

__all__ = ["Declaration", "declarations", "unreadable"]


def declarations(folder: Folder, *, with_workflows: bool = True) -> Iterator[Declaration]:
    """Yield the ways of testing that are declared for a project's folder, with the most telling first.

    A file is read only once the iterator reaches it. Workflows come last, since they are the slowest to read.
    """
    readers = [tox.read, nox.read, task_runners.read_hatch, task_runners.read_pdm]
    for read in [*readers, workflows.read] if with_workflows else readers:
        yield from (declaration for declaration in read(folder) if declaration.commands)


def unreadable(folder: Folder, *, with_workflows: bool) -> list[str]:
    """Return the paths of the files that may declare the tests, but do not parse, and so declare nothing."""

    def parses(name: str) -> bool:
        return bool(parse_python(folder.text(name)).body if name.endswith(".py") else folder.value(name))

    names = folder.matching("tox.ini", "tox.toml", "hatch.toml", "noxfile.py")
    names += workflows.files(folder) if with_workflows and not folder.path else []
    return [
        folder.inside(name) for name in names if re.search(r"(?m)^ *[^\s#;]", folder.text(name)) and not parses(name)
    ]
