"""The harmless and the breaking edit of a project. One rule chooses them for all projects of a language."""

import re
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path

_NOT_THE_PRODUCT = r"(?i)(?:^|[/_.-])(?:test|example|sample|demo|doc|bench|fuzz|contrib|third|vendor|deps|script)"
_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
_PYTHON_FAULT = 'raise RuntimeError("broken")'
# These compile, and end any program that they are linked into as it starts.
_C_FAULT = """#ifndef BROKEN_AT_START
#define BROKEN_AT_START
__attribute__((constructor)) static void broken_at_start(void) { volatile int broken = 1; if (broken) __builtin_trap(); }
#endif"""  # noqa: E501
_RUST_FAULT = """extern "C" fn broken_at_start() { panic!("broken") }
#[used]
#[unsafe(link_section = ".init_array")]
static BROKEN_AT_START: extern "C" fn() = broken_at_start;"""


@dataclass(frozen=True)
class Edits:
    """Each edit appends its text to all of `files`."""

    files: list[str]
    harmless: str
    breaking: str

    def command(self, text: str) -> str:
        return f"printf '\\n%s\\n' {shlex.quote(text)} | tee -a {shlex.join(self.files)}"


def choose(folder: Path, language: str) -> Edits:
    sources = [
        name
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not path.is_symlink()
        if not re.search(_NOT_THE_PRODUCT, name := str(path.relative_to(folder)))
    ]
    c_files = [name for name in sources if name.endswith(_C_SUFFIXES)]
    if language == "rust":
        return Edits([_crate_root(folder)], "// A comment.", _RUST_FAULT)
    if language == "python":
        c_files = [name for name in c_files if re.search(b"PyInit_|PyMODINIT_FUNC", (folder / name).read_bytes())]
        if not c_files:
            return Edits([_main_module(folder, sources)], "# A comment.", _PYTHON_FAULT)
    else:
        c_files = [name for name in c_files if "/" not in name or name.startswith("src/")] or c_files
    return Edits(c_files, "/* A comment. */", _C_FAULT)


def _crate_root(folder: Path) -> str:
    manifest = tomllib.loads((folder / "Cargo.toml").read_text())
    targets = [manifest.get("lib", {}), {"path": "src/lib.rs"}, *manifest.get("bin", []), {"path": "src/main.rs"}]
    return next(str(target["path"]) for target in targets if "path" in target and (folder / target["path"]).exists())


def _main_module(folder: Path, sources: list[str]) -> str:
    """Return the module, or the `__init__.py` of the package, that has the most Python at the top of the project."""

    def size(name: str) -> int:
        path = folder / name
        return sum(file.stat().st_size for file in (path.parent.rglob("*.py") if path.stem == "__init__" else [path]))

    top = r"(?:(?:src|lib|python)/)?(?!setup\.py|noxfile\.py|versioneer\.py)\w+(?:/__init__)?\.py"
    return max((name for name in sources if re.fullmatch(top, name)), key=size)
