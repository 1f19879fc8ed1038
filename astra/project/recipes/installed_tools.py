"""The tools and Python packages that an image already has, and what a recipe would add to them."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from astra.project.recipes.metadata import canonical, name_in
from astra.project.recipes.recipe import Recipe, script
from astra.project.recipes.toolchains import TOOLCHAINS, Choice, Need, choose
from astra.project.recipes.versions import Version, dotted, version_in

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
    "composer": {"apt-get": "composer php-cli php-curl php-mbstring php-xml unzip", "": "composer"},
    "phpunit": {"": "phpunit"},
    "dotnet": {"apk": "dotnet8-sdk", "pacman": "dotnet-sdk", "": "dotnet-sdk-8.0"},
    "mix": {"apt-get": "elixir erlang-dev", "": "elixir"},
}
"""For each program, the packages that bring it, by package manager. The empty name stands for any other manager."""


def probe() -> str:
    """Return the script whose output `InstalledTools.parse` reads."""
    programs = shlex.join([*_PACKAGES, "apt-get", "apk", "pacman", "zypper"])
    return f"set -- {programs}\n{script('installed_tools')}"


@dataclass(frozen=True)
class InstalledTools:
    tools: frozenset[str]
    versions: dict[str, Version]
    """The version of each toolchain that the image has, by language."""
    distributions: dict[str, str]
    """The version of each installed Python package, by its canonical name."""

    @classmethod
    def parse(cls, text: str) -> Self:
        rows = [[*line.split(), "", ""] for line in text.splitlines() if line.strip()]
        return cls(
            frozenset(row[1] for row in rows if row[0] == "tool"),
            {row[1]: found for row in rows if row[0] == "version" and (found := version_in(" ".join(row[2:])))},
            {canonical(row[1]): row[2] for row in reversed(rows) if row[0] == "distribution"},
        )

    @property
    def is_debian(self) -> bool:
        return "apt-get" in self.tools

    def choices(self, recipe: Recipe, needs: list[Need]) -> list[Choice]:
        """Return the toolchains to fetch, because the image has none that meets `needs`."""
        languages = [name for name, toolchain in TOOLCHAINS.items() if toolchain.program in recipe.tools]
        return [choice for name in languages if (choice := choose(name, needs, self.versions.get(name)))]

    def with_toolchains(self, languages: list[str]) -> Self:
        programs = {TOOLCHAINS[name].program for name in languages} | ({"pip"} if "python" in languages else set())
        return replace(self, tools=self.tools | programs)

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
        unfit = [choice.language for choice in self.choices(recipe, recipe.declared_needs)]
        versions = [f"another version of {TOOLCHAINS[name].title}" for name in unfit if name in self.versions]
        return list(dict.fromkeys([*sorted(recipe.tools - self.tools), *versions, *requirements, *recipe.packages]))

    def _satisfies(self, line: str) -> bool:
        from packaging.requirements import Requirement

        with suppress(ValueError, RecursionError):
            requirement = Requirement(line.partition(" --hash")[0])
            version = dotted(self.versions.get("python", (3,)))
            environment = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}
            environment |= {"python_version": ".".join(version.split(".")[:2]), "python_full_version": version}
            if requirement.marker and not requirement.marker.evaluate(environment):
                return True
            installed = self.distributions.get(canonical(requirement.name))
            return bool(installed and not requirement.url and requirement.specifier.contains(installed, True))
        # A pip option needs nothing to be installed.
        return line.startswith("-") and not line.startswith(("-e", "--editable"))
