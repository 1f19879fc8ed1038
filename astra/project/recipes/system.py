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
    "am_gnu_gettext": "gettext",
    "am_path_check": "check",
    "bison": "bison",
    "boost": "libboost-dev",
    "catch2": "catch2",
    "check": "check",
    "cmocka": "libcmocka-dev",
    "cppunit": "libcppunit-dev",
    "crypto": "libssl-dev",
    "cunit": "libcunit1-dev",
    "curl": "libcurl4-openssl-dev",
    "doctest": "doctest-dev",
    "eigen3": "libeigen3-dev",
    "expat": "libexpat1-dev",
    "flex": "flex",
    "fmt": "libfmt-dev",
    "glib-2.0": "libglib2.0-dev",
    "gmp": "libgmp-dev",
    "googletest": "libgtest-dev libgmock-dev",
    "gtest": "libgtest-dev libgmock-dev",
    "lex": "flex",
    "libcurl": "libcurl4-openssl-dev",
    "libffi": "libffi-dev",
    "libpcre2-8": "libpcre2-dev",
    "libpng": "libpng-dev",
    "libpq": "libpq-dev",
    "libxml-2.0": "libxml2-dev",
    "libxml2": "libxml2-dev",
    "ncurses": "libncurses-dev",
    "onig": "libonig-dev",
    "openssl": "libssl-dev",
    "png": "libpng-dev",
    "postgresql": "libpq-dev",
    "readline": "libreadline-dev",
    "sqlite3": "libsqlite3-dev",
    "ssl": "libssl-dev",
    "yacc": "bison",
    "z": "zlib1g-dev",
    "zlib": "zlib1g-dev",
}
_C_DEPENDENCY = (
    r"(?:find_package|find_program|dependency|pkg_check_modules(?=\s*\(\[?\w))\s*\(([^)]{1,200})"
    r"|(?:ac_check_lib|fetchcontent_declare)\s*\(\s*\[?([\w.-]+)|a[cm]_prog_(lex|yacc)|(am_gnu_gettext|am_path_check)"
    r"|add_subdirectory\s*\(\s*[^\s)]{0,200}?\b(gtest|googletest)\b"
)


def add(recipe: Recipe, folders: list[Folder]) -> None:
    """Call this after the languages have added their requirements."""
    libraries = [_FOR_PYTHON.get(name_in(line), "") for line in recipe.requirements if "[binary" not in line]
    for folder in folders:
        for pattern, programs in _PROGRAMS_BY_FILE.items():
            recipe.tools.update(programs.split() if folder.matching(pattern) else ())
        if "Cargo.toml" in folder.names:
            libraries += [_FOR_CRATES.get(name, "") for name in cargo_dependencies(folder)]
        if _makes_info_pages(folder):
            libraries.append("texinfo")
        libraries += [_FOR_C.get(name, "") for name in _c_dependencies(folder)]
    recipe.libraries.update(" ".join(libraries).split())


def _c_dependencies(folder: Folder) -> list[str]:
    """Return the words with which build files ask for libraries, in lower case."""
    names = [name for name in ("CMakeLists.txt", "meson.build", "configure.ac") if name in folder.names]
    places = (folder, folder.child("test"), folder.child("tests"))
    text = re.sub("#.*", "", "\n".join(place.text(name) for place in places for name in names)).lower()
    return re.findall(r"[\w.-]+", " ".join(map(" ".join, re.findall(_C_DEPENDENCY, text))))


def _makes_info_pages(folder: Folder) -> bool:
    """Whether Automake builds a manual along with the program. A release ships it ready made."""
    places = (folder, folder.child("doc"), folder.child("docs"))
    return "configure.ac" in folder.names and any(
        "info_TEXINFOS" in place.text("Makefile.am") and not place.matching("*.info") for place in places
    )
