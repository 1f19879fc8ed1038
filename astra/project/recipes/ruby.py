"""Ruby: gems go into GEM_HOME."""

import re
from collections.abc import Iterator

from astra.project.checks.runners import scripting
from astra.project.checks.runners.base import find_file
from astra.project.manifests import Folder
from astra.project.recipes.recipe import Recipe, locate, step

_DEPENDENCY = r"""(?m)^[^#\n]{0,200}?\.add_(\w{0,20})dependency[ (]+(?:%q<|["'])(\w[\w.-]*)[>"'](.*)"""
_CONSTRAINT = r"""["']([~<>=! ]*\d[\w.]*)["']"""
_MAX_GEMS = 200


def add(recipe: Recipe, folders: list[Folder]) -> None:
    for folder in folders:
        if "Gemfile" in folder.names:
            _add_bundle(recipe, folder)
        elif folder.matching("*.gemspec") or any(scripting.ruby(folder)):
            _add_gems(recipe, folder)
        else:
            continue
        recipe.tools.add("bundle")
        # Only root can write to the default folder, and the project's `.bundle/config` names the host's.
        recipe.env |= {"GEM_HOME": "/var/tmp/astra-gems", "BUNDLE_IGNORE_CONFIG": "1"}


def _add_bundle(recipe: Recipe, root: Folder) -> None:
    gemfile = root.text("Gemfile")
    recipe.include(root, *root.matching("Gemfile*"), ".ruby-version", ".tool-versions")
    recipe.packages += re.findall(r"""(?m)^[ \t]*gem[ (]+["']([\w.-]+)""", gemfile)
    paths = re.findall(r"""\bpath(?::| *=>)? +["']([^"'\n]+)""", gemfile)[:_MAX_GEMS]
    for folder in filter(None, (locate(root, path) for path in (".", *paths))):
        for name in folder.matching("*.gemspec"):
            recipe.files[folder.inside(name)] = _plain_gemspec(folder, name).encode()
            recipe.packages += [gem for _, gem, _ in _dependencies(folder, name)]
    recipe.fetch.append(step("Fetching gems", root, "ruby", ["with_bundler"]))
    if "Gemfile.lock" not in root.names:  # The agent's first `bundle exec` would write one, as if it were its work.
        recipe.offline.append(step("Resolving the gems", root, "ruby", ["bundle", "install", "--local"]))


def _add_gems(recipe: Recipe, folder: Folder) -> None:
    """With no Gemfile, the gems are those of the gemspec, and the runner of the tests."""
    named = (found for name in folder.matching("*.gemspec") for found in _dependencies(folder, name))
    gems = {gem: constraints for _, gem, constraints in named}
    if any(check.label == "rspec" for check in scripting.ruby(folder)):
        gems.setdefault("rspec", [])
    if commands := [["get_gem", gem, ", ".join(constraints) or ">= 0"] for gem, constraints in gems.items()]:
        recipe.packages += gems
        recipe.fetch.append(step("Fetching gems", folder, "ruby", *commands))


def _dependencies(folder: Folder, gemspec: str) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the kind, the name and the constraints of each dependency that is written out."""
    for kind, gem, rest in re.findall(_DEPENDENCY, folder.text(gemspec))[:_MAX_GEMS]:
        yield "development" if "dev" in kind else "runtime", gem, re.findall(_CONSTRAINT, rest.partition("#")[0])


def _plain_gemspec(folder: Folder, name: str) -> str:
    """Return a gemspec with the same dependencies. The project's own often loads its source, or runs git."""
    text, version_file = folder.text(name), find_file(folder.child("lib"), r"version\.rb")
    gem = re.search(r"""\.name *= *["']([\w.-]+)""", text)
    source = text + folder.text(f"lib/{version_file}")
    version = re.search(r"""(?:\.version|\bVERSION) *= *["'](\d[\w.]*)["']""", source)
    stem = re.sub(r"[^\w.-]", "", name.removesuffix(".gemspec"))
    lines = [f"Gem::Specification.new({gem[1] if gem else stem!r}, {version[1] if version else '0'!r}) do |spec|"]
    lines += ["spec.summary = 'Only the dependencies'", "spec.authors = ['astra']"]
    lines += [f"spec.add_{kind}_dependency({gem!r}, *{limits})" for kind, gem, limits in _dependencies(folder, name)]
    return "\n".join([*lines, "end"])
