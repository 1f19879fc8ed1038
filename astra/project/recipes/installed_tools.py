"""The tools and Python packages that an image already has, and what a recipe would add to them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from astra.project.recipes.metadata import canonical, name_in
from astra.project.recipes.recipe import Recipe

_MAX_REQUIREMENTS_CHECKED = 1000
_PACKAGES = {
    "python3": {"apt-get": "python3 python3-pip python3-venv", "apk": "python3 py3-pip", "": "python3 python3-pip"},
    "npm": {"": "nodejs npm"},
    "go": {"apt-get": "golang-go", "apk": "go", "pacman": "go", "zypper": "go", "": "golang"},
    "cargo": {"pacman": "rust", "": "cargo"},
    "javac": {"apt-get": "default-jdk-headless", "apk": "openjdk21-jdk", "pacman": "jdk-openjdk", "": "java-devel"},
    "mvn": {"": "maven"},
    "cc": {"apt-get": "gcc libc6-dev", "apk": "gcc musl-dev", "": "gcc"},
    "c++": {"apt-get": "g++", "apk": "g++", "pacman": "gcc", "": "gcc-c++"},
    "make": {"": "make"},
    "cmake": {"": "cmake"},
    "meson": {"": "meson"},
    "ninja": {"apk": "samurai", "pacman": "ninja", "zypper": "ninja", "": "ninja-build"},
    "patchelf": {"": "patchelf"},
    "pkg-config": {"": "pkgconf"},
    "autoreconf": {"apt-get": "autoconf autoconf-archive autopoint", "": "autoconf"},
    "automake": {"": "automake"},
    "libtoolize": {"": "libtool"},
    "bundle": {"apt-get": "ruby ruby-dev bundler rake", "apk": "ruby ruby-dev ruby-bundler", "": "ruby"},
    "composer": {"apt-get": "composer php-cli php-curl php-mbstring php-xml", "": "composer"},
    "mix": {"apt-get": "elixir erlang-dev", "": "elixir"},
}
"""For each program, the packages that bring it, by package manager. The empty name stands for any other manager."""
PROGRAMS = (*_PACKAGES, "apt-get", "apk", "pacman", "zypper")
"""The programs that an image is searched for."""


@dataclass(frozen=True)
class InstalledTools:
    tools: frozenset[str]
    python: str
    """The version of the image's Python, or "" if it has none."""
    distributions: dict[str, str]
    """The version of each installed Python package, by its canonical name."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the output of `scripts/installed_tools.sh`."""
        rows = [[*line.split(), "", ""] for line in text.splitlines() if line.strip()]
        return cls(
            frozenset(row[1] for row in rows if row[0] == "tool"),
            next((row[1] for row in rows if row[0] == "python"), ""),
            {canonical(row[1]): row[2] for row in reversed(rows) if row[0] == "distribution"},
        )

    @property
    def is_debian(self) -> bool:
        return "apt-get" in self.tools

    def system_packages(self, recipe: Recipe) -> list[str]:
        """Return the system packages to install before the recipe can run."""
        # A Python with neither pip nor the means to get it cannot fill a virtualenv.
        tools = self.tools if "pip" in self.tools else self.tools - {"python3"}
        choices = (_PACKAGES[tool] for tool in sorted(recipe.tools - tools))
        names = [next(names for manager, names in choice.items() if manager in {*tools, ""}) for choice in choices]
        names += sorted(recipe.libraries) if self.is_debian else []
        return [*dict.fromkeys(" ".join(names).split()), "ca-certificates"] if names else []

    def lacks(self, recipe: Recipe) -> list[str]:
        """Name the tools and packages that the recipe needs and the image does not have."""
        lines = list(dict.fromkeys(recipe.requirements))[:_MAX_REQUIREMENTS_CHECKED]
        requirements = [name_in(line) or line for line in lines if not self._satisfies(line)]
        return list(dict.fromkeys([*sorted(recipe.tools - self.tools), *requirements, *recipe.packages]))

    def _satisfies(self, line: str) -> bool:
        from packaging.requirements import Requirement

        with suppress(ValueError, RecursionError):
            requirement = Requirement(line.partition(" --hash")[0])
            version = self.python or "3"
            environment = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}
            environment |= {"python_version": ".".join(version.split(".")[:2]), "python_full_version": version}
            if requirement.marker and not requirement.marker.evaluate(environment):
                return True
            installed = self.distributions.get(canonical(requirement.name))
            return bool(installed and not requirement.url and requirement.specifier.contains(installed, True))
        # A pip option needs nothing to be installed.
        return line.startswith("-") and not line.startswith(("-e", "--editable"))
