"""The checks of one folder, with a module for each ecosystem."""

from astra.project.checks.check import Check
from astra.project.checks.runners import compiled, make, native, node, python, scripting
from astra.project.manifests import Folder


def declared(folder: Folder) -> list[Check]:
    """Return the checks that a folder's manifests declare, apart from those in a Makefile."""
    in_python = [*python.declared(folder)]
    others = (node.find, scripting.ruby, scripting.php, scripting.elixir)
    built = [check for find in (compiled.go, compiled.cargo, compiled.jvm, compiled.dotnet) for check in find(folder)]
    built = built or [*native.find(folder)]
    # The build files of a Python extension are no project of their own, and often work only under Python's builder.
    if built and python.has_compiling_backend(folder) and (in_python := in_python or python.implied(folder)):
        built = []
    return [*(check for find in others for check in find(folder)), *in_python, *built]


def from_makefile(folder: Folder) -> list[Check]:
    """Return the check that a Makefile's target is, or that it stands for in a Python project."""
    made = [*make.find(folder)]
    if made and folder.first(*python.MANIFESTS) and make.only_wraps_python(folder, made[0]):
        return python.implied(folder) or made
    return made
