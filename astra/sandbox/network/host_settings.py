"""Reads the user's package mirrors and certificate authorities from the host, and never from a workspace."""

import configparser
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from astra.sandbox.network.policy import Target

_MIRROR_VARIABLES = (
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
    "YARN_NPM_REGISTRY_SERVER",
    "GOPROXY",
    "RUSTUP_DIST_SERVER",
)
CA_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
)
SYSTEM_PIP_CONFIG = "/etc/pip.conf"
SYSTEM_CA_FOLDERS = ("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors")
_CERTIFICATE = r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"


@dataclass(frozen=True)
class HostNetworkSettings:
    mirror_env: Mapping[str, str]
    """The variables that point package managers at the mirrors, with any credentials removed."""
    mirrors: frozenset[Target]
    certificates: bytes
    """The CA bundle for the sandbox, in PEM. It is empty if the user has added no authority of their own."""


def read_host_settings(environ: Mapping[str, str]) -> HostNetworkSettings:
    settings = _from_files(environ) | {name.upper(): value for name, value in environ.items() if value}
    mirror_env, mirrors = {}, set()
    for name in _MIRROR_VARIABLES:
        found = list(_mirrors(settings.get(name, ""), is_go=name == "GOPROXY"))
        if targets := {target for _, target in found if target}:
            mirror_env[name] = "".join(text for text, _ in found).rstrip(" ,|")
            mirrors |= targets
    if trusted := settings.get("PIP_TRUSTED_HOST"):  # pip ignores a plain-HTTP mirror without it.
        mirror_env["PIP_TRUSTED_HOST"] = " ".join(trusted.split())
    return HostNetworkSettings(mirror_env, frozenset(mirrors), _certificates(settings))


def _mirrors(value: str, is_go: bool) -> Iterator[tuple[str, Target | None]]:
    """Yield each entry of a mirror list, with the separator after it, and the host that it names.

    A folder on the host is left out, since the sandbox could not use it.
    """
    for entry, separator in re.findall(r"([^\s,|]+)([,|]?)" if is_go else r"(\S+)()", value):
        if entry in ("direct", "off"):
            yield entry + separator, None
        with suppress(ValueError, KeyError):
            url = urlsplit(entry)
            authority = url.netloc.rpartition("@")[2]
            target = Target.parse(authority, {"http": 80, "https": 443}[url.scheme])
            # An @ further on means that a password holds an unescaped / ? or #, so part of it passed for the host.
            if "@" not in url.path + url.query + url.fragment:
                yield f"{url.scheme}://{authority}{url.path}{separator or ' '}", target


def _certificates(settings: Mapping[str, str]) -> bytes:
    paths = [Path(settings[name]) for name in CA_BUNDLE_VARIABLES if name in settings]
    paths += [path for folder in SYSTEM_CA_FOLDERS for path in sorted(Path(folder).glob("**/*"))]
    if not (found := _certificates_in(paths)):
        return b""
    # The bundle replaces the image's root certificates, so add the public ones unless SSL_CERT_FILE replaces them too.
    if not _certificates_in([Path(settings.get("SSL_CERT_FILE", ""))]):
        import certifi

        found |= _certificates_in([Path(certifi.where())])
    return "".join(f"{certificate}\n" for certificate in found).encode()


def _certificates_in(paths: Iterable[Path]) -> dict[str, None]:
    """Collect the distinct certificates in order, and nothing else, since a bundle may also hold a private key."""
    return dict.fromkeys(found for path in dict.fromkeys(paths) for found in re.findall(_CERTIFICATE, _text(path)))


def _from_files(environ: Mapping[str, str]) -> dict[str, str]:
    """Read the config files of pip, npm and Go. Each setting is keyed by the name of its environment variable."""
    home = Path(environ.get("HOME", ""))
    folders = [home / "Library/Application Support", Path(environ.get("XDG_CONFIG_HOME") or home / ".config")]
    pip = configparser.RawConfigParser(strict=False)
    for path in [
        Path(SYSTEM_PIP_CONFIG),
        home / ".pip/pip.conf",
        *(folder / "pip/pip.conf" for folder in folders),
        Path(environ.get("PIP_CONFIG_FILE", "")),
    ]:
        with suppress(configparser.Error):
            pip.read_string(_text(path))
    settings = {
        f"PIP_{key.upper().replace('-', '_')}": value
        for section in ("global", "install")
        if pip.has_section(section)
        for key, value in pip.items(section)
    }
    for prefix, path in [("NPM_CONFIG_", home / ".npmrc"), *(("", folder / "go/env") for folder in folders)]:
        for key, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)", _text(path)):
            settings[prefix + key.upper()] = value.strip().strip("\"'")
    return settings


def _text(path: Path) -> str:
    """Read a file, or return "" if it is unreadable or its path is relative, which could point into the workspace."""
    with suppress(OSError, RuntimeError):
        if (path := path.expanduser()).is_absolute():
            return path.read_text("utf-8-sig", errors="replace")
    return ""
