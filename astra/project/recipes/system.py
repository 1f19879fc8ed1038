"""The build tools, language runtimes and system libraries that a project plainly needs."""

import re

from astra.project.manifests import Folder, cargo_dependencies
from astra.project.recipes.metadata import name_in
from astra.project.recipes.recipe import Recipe

_AUTOTOOLS = "autoreconf automake libtoolize pkg-config make c++"
_PROGRAMS_BY_FILE = {
    "CMakeLists.txt": "cmake ninja pkg-config make c++",
    "meson.build": "meson ninja pkg-config c++",
    "configure.ac": _AUTOTOOLS,
    "configure.in": _AUTOTOOLS,
    "Gemfile": "bundle",
    "*.gemspec": "bundle",
    "composer.json": "composer",
    "mix.exs": "mix",
    "pom.xml": "javac mvn",
    "build.gradle*": "javac",
    "settings.gradle*": "javac",
}
# The libraries have Debian's names. These Python packages have no wheels for Linux, or load a library when imported.
_FOR_PYTHON = {
    "dbus-python": "libdbus-1-dev libglib2.0-dev",
    "mysqlclient": "default-libmysqlclient-dev",
    "psycopg": "libpq5",
    "psycopg-c": "libpq-dev",
    "psycopg2": "libpq-dev",
    "pyaudio": "portaudio19-dev",
    "pycairo": "libcairo2-dev",
    "pygraphviz": "libgraphviz-dev",
    "pyicu": "libicu-dev",
    "python-ldap": "libldap-dev libsasl2-dev",
    "python-magic": "libmagic-dev",
}
_FOR_CRATES = {
    "alsa-sys": "libasound2-dev",
    "clang-sys": "libclang-dev",
    "cmake": "cmake",
    "libdbus-sys": "libdbus-1-dev",
    "libsqlite3-sys": "libsqlite3-dev",
    "libudev-sys": "libudev-dev",
    "native-tls": "libssl-dev",
    "openssl": "libssl-dev",
    "openssl-sys": "libssl-dev",
    "pq-sys": "libpq-dev",
    "prost-build": "protobuf-compiler",
}
_FOR_C = {
    "bison": "bison",
    "boost": "libboost-dev",
    "catch2": "catch2",
    "check": "check",
    "cmocka": "libcmocka-dev",
    "curl": "libcurl4-openssl-dev",
    "eigen3": "libeigen3-dev",
    "flex": "flex",
    "fmt": "libfmt-dev",
    "glib-2.0": "libglib2.0-dev",
    "gtest": "libgtest-dev libgmock-dev",
    "libcurl": "libcurl4-openssl-dev",
    "libffi": "libffi-dev",
    "libpq": "libpq-dev",
    "libxml-2.0": "libxml2-dev",
    "libxml2": "libxml2-dev",
    "openssl": "libssl-dev",
    "png": "libpng-dev",
    "postgresql": "libpq-dev",
    "sqlite3": "libsqlite3-dev",
    "zlib": "zlib1g-dev",
}
_C_DEPENDENCY = r"(?:find_package|dependency|pkg_check_modules(?=\s*\(\[?\w))\s*\(([^)]{1,200})"


def add(recipe: Recipe, folders: list[Folder]) -> None:
    """Call this after the languages have added their requirements."""
    libraries = [_FOR_PYTHON.get(name_in(line), "") for line in recipe.requirements if "[binary" not in line]
    for folder in folders:
        for pattern, programs in _PROGRAMS_BY_FILE.items():
            recipe.tools.update(programs.split() if folder.matching(pattern) else ())
        if "Cargo.toml" in folder.names:
            libraries += [_FOR_CRATES.get(name, "") for name in cargo_dependencies(folder)]
        libraries += [_FOR_C.get(name, "") for name in _c_dependencies(folder)]
    recipe.libraries.update(" ".join(libraries).split())
    if "bundle" in recipe.tools:
        recipe.env["GEM_HOME"] = "/var/tmp/astra-gems"  # Only root can write to the default folder.


def _c_dependencies(folder: Folder) -> list[str]:
    """Return the words with which build files ask for libraries, in lower case."""
    names = [name for name in ("CMakeLists.txt", "meson.build", "configure.ac") if name in folder.names]
    places = (folder, folder.child("test"), folder.child("tests"))
    text = re.sub("#.*", "", "\n".join(place.text(name) for place in places for name in names)).lower()
    return re.findall(r"[\w.-]+", " ".join(re.findall(_C_DEPENDENCY, text)))
