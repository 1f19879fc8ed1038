"""What a path is for, judged by its name alone."""

import re

ECOSYSTEMS = {
    "package.json": "Node",
    **dict.fromkeys(("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pipfile"), "Python"),
    **dict.fromkeys(("go.mod", "go.work"), "Go"),
    "cargo.toml": "Rust",
    **dict.fromkeys(("pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"), "JVM"),
    "build.sbt": "JVM",
    **dict.fromkeys(("gemfile", "*.gemspec"), "Ruby"),
    "composer.json": "PHP",
    "mix.exs": "Elixir",
    **dict.fromkeys(("*.csproj", "*.fsproj", "*.vbproj", "*.sln", "*.slnx"), ".NET"),
}
INSTRUCTION_NAMES = ("agents.md", "claude.md")


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


DEPENDENCY_FOLDERS = _words(
    ".git .hg .svn node_modules bower_components vendor .yarn .pnpm-store .venv site-packages __pycache__ .tox .nox"
    " .eggs .mypy_cache .pytest_cache .ruff_cache .hypothesis .gradle .next .nuxt .svelte-kit .turbo .terraform .cache"
)
# Some projects keep source under these names, so such a folder is skipped only for untracked files.
_OUTPUT_FOLDERS = _words("build _build dist out target obj coverage htmlcov venv deps")
_SOURCE_FOLDERS = _words("src lib internal pkg")
_TEST_FOLDERS = _words("test tests __tests__ spec testdata e2e")
_SOURCE = _words(
    "py pyi js jsx mjs cjs ts tsx mts cts vue svelte go rs java kt scala groovy clj rb php ex exs erl cs fs vb c h cc"
    " cpp hpp cxx m swift dart zig lua pl r jl hs ml sh bash ps1 sql proto graphql css scss html tf"
)
_DOCS = _words("md mdx rst adoc txt")
_CONFIG = _words("toml yaml yml json jsonc ini cfg conf xml properties")
_BUILD = _words("makefile gnumakefile dockerfile justfile rakefile cmakelists.txt meson.build build.bazel gradlew mvnw")
_BINARY = _words(
    "png jpg jpeg gif webp ico bmp tif tiff pdf zip gz tgz bz2 xz zst 7z tar jar war class whl egg pyc pyo so dylib dll"
    " exe o a rlib wasm bin db sqlite sqlite3 mo woff woff2 ttf otf eot mp3 mp4 mov wav ogg webm parquet npy pkl map"
)
_GENERATED = (".min.js", ".min.css", ".bundle.js", ".pb.go", "_pb2.py", "_pb2_grpc.py", ".designer.cs")
_LOCKS = (".lock", "-lock.json", "-lock.yaml", "go.sum")
_TEST_NAME = r"(?:test_.*|tests?|conftest|.*[._](?:tests?|spec)|.+Tests?|.*[a-z]IT|Test[A-Z].*)\.\w+"


def is_private(path: str) -> bool:
    """Whether the path may hold secrets that the sandbox hides."""
    return "/.env" in f"/{path.lower()}"


def is_skipped_folder(folder: str, tracked: bool = False) -> bool:
    """Return whether a folder holds dependencies, build output or secrets rather than the project's own files."""
    parts = folder.split("/")
    if not DEPENDENCY_FOLDERS.isdisjoint(parts) or ".." in parts or is_private(folder):
        return True
    decisive = (part for part in parts if part in _OUTPUT_FOLDERS or part in _SOURCE_FOLDERS)
    return not tracked and next(decisive, None) in _OUTPUT_FOLDERS


def is_skipped_name(name: str) -> bool:
    """Return whether a file's name marks it as secret, binary or generated."""
    name = name.lower()
    return name.startswith(".env") or _suffix(name) in _BINARY or name.endswith(_GENERATED)


def is_test(path: str) -> bool:
    """Whether the path is a test, or a helper or fixture that tests use."""
    *folders, name = path.split("/")
    if name.endswith(".py") and folders[1:] and folders[-1] == "test":
        # Libraries ship tools for their users' tests under this name, as in `django.test`.
        folders.pop()
    in_tests = any(folder.lower() in _TEST_FOLDERS or folder.endswith(".Tests") for folder in folders)
    return in_tests or (_suffix(name) in _SOURCE and re.fullmatch(_TEST_NAME, name, re.DOTALL) is not None)


def is_code(path: str) -> bool:
    return _suffix(path) in _SOURCE


def ecosystem(path: str) -> str | None:
    name = path.rpartition("/")[2].lower()
    return ECOSYSTEMS.get(name) or ECOSYSTEMS.get(f"*.{_suffix(name)}")


def role(path: str) -> str:
    """Classify a path as source, test, manifest, ci, build, docs, config, instructions or other."""
    name = path.rpartition("/")[2].lower()
    suffix = _suffix(name)
    if name in INSTRUCTION_NAMES or path.startswith((".cursor/rules/", ".github/copilot-instructions.md")):
        return "instructions"
    if path.startswith((".github/workflows/", ".circleci/", ".ci/", ".gitlab-ci.", "Jenkinsfile", "azure-pipelines.")):
        return "ci"
    if is_test(path):
        return "test"
    if ecosystem(name) or name.endswith(_LOCKS):
        return "manifest"
    if name in _BUILD or suffix in ("mk", "cmake", "bzl", "gradle"):
        return "build"
    if suffix in _SOURCE:
        return "source"
    if suffix in _DOCS or name.startswith("readme"):
        return "docs"
    return "config" if suffix in _CONFIG or name.startswith(".") else "other"


def _suffix(name: str) -> str:
    _, dot, suffix = name.rpartition(".")
    return suffix.lower() if dot else ""
