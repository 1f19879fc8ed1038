"""The listed projects, and their source packages, which come from wherever the machine's own package tools look."""

import html
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    language: str
    source: str
    kind: str
    held_out: bool
    fails_by_hand: str = ""
    """What was seen when its tests were set up and run by hand, if they failed there too."""


class FetchError(Exception):
    pass


def listed() -> list[Project]:
    table = tomllib.loads(Path(__file__).parent.with_suffix(".toml").read_text())
    looks = table.get("fails_by_hand", {})
    return [Project(**entry, fails_by_hand=looks.get(entry["name"], "")) for entry in table["projects"]]


def archive(project: Project, folder: Path) -> Path:
    """Return the project's source package, which is fetched into `folder` unless it is there."""
    path = folder / f"{project.name}-{project.version}.archive"
    if not path.exists():
        fetch = {"pypi": _from_pypi, "crate": _from_cargo, "debian": _from_debian}[project.source]
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                shutil.move(fetch(project, Path(scratch)), path)
            except OSError as error:
                raise FetchError(str(error)) from error
    return path


def _run(folder: Path, *words: str, **variables: str) -> str:
    done = subprocess.run(words, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise FetchError(f"{words[0]} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def _one(found: list[str], what: str) -> str:
    if not found:
        raise FetchError(f"There is no {what}.")
    return found[0]


def _from_pypi(project: Project, scratch: Path) -> Path:
    """Read the index's page, because `pip download` would run the package's build code on the host."""
    usage = _run(scratch, sys.executable, "-m", "pip", "download", "--help", COLUMNS="1000")
    index = _one(re.findall(r"Package Index \(default (\S+)\)", usage), "index in pip's settings")
    page = f"{index.rstrip('/')}/{project.name}/"
    with urlopen(page, timeout=180) as response:
        links = re.findall(rf'href="([^"#]*-{re.escape(project.version)}\.tar\.gz)', response.read().decode())
    with urlopen(urljoin(page, html.unescape(_one(links, "source package of that version"))), timeout=180) as response:
        (scratch / "sdist").write_bytes(response.read())
    return scratch / "sdist"


def _from_cargo(project: Project, scratch: Path) -> Path:
    _run(scratch, "cargo", "info", f"{project.name}@{project.version}")
    cache = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry/cache"
    crates = map(str, cache.glob(f"*/{project.name}-{project.version}.crate"))
    return Path(shutil.copy(_one(list(crates), "crate in Cargo's cache"), scratch))


def _from_debian(project: Project, scratch: Path) -> Path:
    """Ask the machine's first apt source for the upstream tarball, with package lists that are kept in `scratch`."""
    line = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    sources = _run(scratch, "apt-get", "indextargets", "--no-release-info", "--format", line).splitlines()
    (scratch / "sources.list").write_text(_one(sources, "apt source"))
    (scratch / "lists/partial").mkdir(parents=True)
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    apt = ["apt-get", *(f"-oDir::{name}={scratch / path}" for name, path in places.items())]
    _run(scratch, *apt, "update")
    files = _run(scratch, *apt, "source", "--only-source", "--print-uris", project.name)
    urls = re.findall(rf"(?m)^'(\S+)' \S+_{re.escape(project.version)}\.orig\.tar\.\w+ ", files)
    with urlopen(_one(urls, "upstream tarball of that version"), timeout=180) as response:
        (scratch / "orig").write_bytes(response.read())
    return scratch / "orig"
