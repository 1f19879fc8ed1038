"""Python's lists of requirements: pip's files with all that they include, and Pipenv's."""

import codecs
import json
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass, field

from astra.base.untrusted import paths
from astra.project.manifests import Folder
from astra.project.recipes.recipe import locate, texts

_FOR_DEVELOPERS = "base|common|main|dev|develop|development|local|test|tests|testing"
_REQUIREMENTS_FILE = rf"(?i)(?:(?:{_FOR_DEVELOPERS})[-_.])?requirements(?:[-_.](?:{_FOR_DEVELOPERS}))?\.txt"
# An included file reaches a container that has the network, so a line such as `-r passwords.txt` must not be followed.
_INCLUDABLE = rf"(?i)(?:.*(?:req|constraint|dep|pins|lock).*|(?:.*/)?(?:{_FOR_DEVELOPERS}|prod\w*))\.(?:txt|in|pip)"
_INCLUDE = r"(-r|-c|--requirement|--constraint)[\s=]*(.+)"
_LOCAL = r"(?:(?:-e|--editable)[\s=]*)?(?:[\w.-]+\s*@\s*)?(?:file:)?((?:\.|[\w-]+/)[^\s\[;#]*)(?:\[([^\]]*)\])?.*"
_MAX_FILES, _MAX_BYTES = 100, 8 << 20


@dataclass
class PipInstall:
    """What one run of pip is asked for."""

    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    local: dict[str, list[str]] = field(default_factory=dict)
    """Projects and archives in the workspace, by path, with the extras that are asked of each."""
    problems: list[str] = field(default_factory=list)

    @property
    def is_hashed(self) -> bool:
        """Whether any line has a hash. pip then wants one for every line, so this list cannot be joined with others."""
        return any("--hash" in line for line in self.lines)


def requirement_files(folder: Folder) -> list[str]:
    """Return the requirements files that someone who runs the tests would install."""
    lists = folder.child("requirements")
    found = [folder.inside(name) for name in sorted(folder.names) if re.fullmatch(_REQUIREMENTS_FILE, name)]
    inner = [
        name
        for name in sorted(lists.names)
        if re.fullmatch(rf"(?i)(?:{_FOR_DEVELOPERS})\.txt|{_REQUIREMENTS_FILE[4:]}", name)
    ]
    return [*found, *map(lists.inside, inner)] or list(map(folder.inside, folder.matching("requirements.in")))


def is_includable(path: str) -> bool:
    return bool(re.fullmatch(_INCLUDABLE, path))


def read_file(project: Folder, path: str) -> PipInstall:
    """Read a requirements file with all that it includes.

    As in pip, includes are relative to the file, and other paths are relative to `project`.
    """
    wanted, seen = PipInstall(), set[str]()

    def read(path: str, lines: list[str]) -> None:
        seen.add(path)
        if (text := _text(project, path)) is None or len(seen) > _MAX_FILES:
            return wanted.problems.append(f"{path} is missing, a link, or one include too many")
        for line in filter(None, map(_without_comment, re.sub(r"\\\r?\n", " ", text).splitlines())):
            if (include := re.fullmatch(_INCLUDE, line)) and "://" not in line:
                target = locate(Folder(project.workspace, posixpath.dirname(path)), include[2].strip("\"'"))
                if not (target and is_includable(target.path)):
                    wanted.problems.append(
                        f"{path} has `{line[:100]}`, which names no requirements file of the project"
                    )
                elif target.path not in seen:
                    read(target.path, wanted.constraints if include[1] in ("-c", "--constraint") else lines)
            elif local := re.fullmatch(_LOCAL, line):
                _add_local(wanted, project, local[1], re.findall(r"[\w.-]+", local[2] or ""))
            else:
                lines.append(line)
        return None

    read(path, wanted.lines)
    return wanted


def read_pipfile(folder: Folder) -> PipInstall:
    """Read Pipenv's requirements, from the lock file if there is one."""
    wanted, name = PipInstall(), folder.first("Pipfile.lock") or "Pipfile"
    if name == "Pipfile":
        sections = [folder.table(name, "packages"), folder.table(name, "dev-packages")]
    else:
        sections = []
        with suppress(ValueError, RecursionError, AttributeError):
            lock = json.loads(_text(folder, folder.inside(name)) or "")
            sections = [dict(lock.get(section, {}).items()) for section in ("develop", "default")]
    if not sections:
        wanted.problems.append(f"{folder.inside(name)} is malformed")
    entries = {
        package: entry if isinstance(entry, dict) else {"version": entry}
        for section in sections
        for package, entry in section.items()
    }
    remote = {package: entry for package, entry in entries.items() if "path" not in entry}
    is_hashed = all(entry.get("hashes") for entry in remote.values())
    wanted.lines = [_pipenv_line(package, entry, is_hashed) for package, entry in remote.items()]
    for entry in (entry for entry in entries.values() if "path" in entry):
        _add_local(wanted, folder, str(entry["path"]), texts(entry.get("extras")))
    return wanted


def _pipenv_line(package: str, entry: dict[str, object], is_hashed: bool) -> str:
    extras = f"[{','.join(names)}]" if (names := texts(entry.get("extras"))) else ""
    version = str(entry.get("version", "")).removeprefix("*")
    if "git" in entry:
        version = f" @ git+{str(entry['git']).removeprefix('git+')}@{entry.get('ref', 'HEAD')}"
    elif "file" in entry:
        version = f" @ {entry['file']}"
    marker = f" ; {entry['markers']}" if "markers" in entry else ""
    hashes = "".join(f" --hash={digest}" for digest in texts(entry.get("hashes")) if is_hashed)
    return package + extras + version + marker + hashes


def _add_local(wanted: PipInstall, project: Folder, relative: str, extras: list[str]) -> None:
    if place := locate(project, relative):
        wanted.local.setdefault(place.path, []).extend(extras)
    else:
        wanted.problems.append(f"The requirement {relative[:100]} is outside the workspace")


def _text(folder: Folder, path: str) -> str | None:
    if (data := paths.read(folder.workspace, path, _MAX_BYTES)) is None:
        return None
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    return data.decode("utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig", errors="replace")


def _without_comment(line: str) -> str:
    return re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()
