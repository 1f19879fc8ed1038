"""The likely cause of a setup step's failure, judged by its output, and what cures it."""

import re
from dataclasses import dataclass

_MISSING_FILES = {
    r"pg_config|libpq-fe\.h": "libpq-dev",
    r"mysql_config|mysql\.h": "default-libmysqlclient-dev",
    r"ffi\.h": "libffi-dev",
    r"openssl/\w+\.h": "libssl-dev",
    r"libxml/\w+\.h|xslt-config|libxml2 and libxslt": "libxml2-dev libxslt1-dev zlib1g-dev",
    r"jpeglib\.h|for jpeg": "libjpeg-dev zlib1g-dev",
    r"zlib\.h|for zlib": "zlib1g-dev",
    r"lber\.h|sasl\.h": "libldap-dev libsasl2-dev",
    r"krb5-config": "libkrb5-dev",
    r"curl-config": "libcurl4-openssl-dev libssl-dev",
    r"yaml\.h": "libyaml-dev",
    r"sql\.h": "unixodbc-dev",
    r"sqlite3\.h": "libsqlite3-dev",
    r"gmp\.h": "libgmp-dev",
    r"Python\.h": "python3-dev",
    r"cmake": "cmake",
    r"swig": "swig",
    r"gfortran": "gfortran",
    r"gcc|g\+\+": "build-essential",
    r"git": "git",
}
_IS_MISSING = r"(?i)no such file|not found|not be found|not find|cannot find|must be installed|make sure the"
_OTHER_VERSION = "Name a version that fits in .python-version, .nvmrc or .tool-versions, or give --image."
_OWN_COMMAND = "Mend that, give a command of your own with --setup CMD, or do without by --setup none."


@dataclass(frozen=True)
class Cause:
    advice: str
    packages: tuple[str, ...] = ()
    """The Debian packages that would cure it."""
    is_passing: bool = False
    """Whether the same step could succeed on another try, or with other flags."""


_CAUSES = {
    r"No space left on device": Cause("The disk is full. Free some space, or raise --disk.", is_passing=True),
    r"Out of memory|out of memory|Killed signal": Cause("Memory ran out. Raise --memory.", is_passing=True),
    r"CERTIFICATE_VERIFY_FAILED|SELF_SIGNED_CERT|SSL certificate problem|x509: ": Cause(
        "A registry's certificate is not trusted. Name your authority's file in SSL_CERT_FILE.", is_passing=True
    ),
    r"\bE40[13]\b|401 (?:Unauthorized|Client Error)|User for \S+:|could not read Username": Cause(
        "A registry wants a login, and `auto` sees none. Fetch with --setup CMD, and pass the login with --env.",
        is_passing=True,
    ),
    r"ProxyError|NewConnectionError|[Cc]ould not resolve|ENOTFOUND|EAI_AGAIN|ECONN|ETIMEDOUT|[Tt]imed out"
    r"|Bad Gateway|Service Unavailable|tunnel failed|error sending request"
    r"|Could not (?:fetch specs|reach host)|NU1301": Cause(
        "A registry could not be reached. Check the network and your mirror, or do without by --setup none.",
        is_passing=True,
    ),
    r"requires a different Python|is not supported by the project|No interpreter found|EBADENGINE|Unsupported engine"
    r'|engine "node" is incompatible|requires rustc|requires go >=|is not stabilized in this version': Cause(
        f"A package needs another version of the language. {_OTHER_VERSION}"
    ),
    r"Your Ruby version is|requires ruby version|your php version|it supports only Elixir|compatible \.NET SDK": Cause(
        "The project needs another version of its language. Name an image that has it with --image."
    ),
    r"No candidates were found for|Cannot solve the request": Cause(f"conda-forge lacks it. {_OTHER_VERSION}"),
    r"in sync|OUTDATED_LOCKFILE|lockfile needs to be updated|changed significantly since": Cause(
        "The lock file does not match the manifest. Update it, or install without it by --setup CMD."
    ),
    r"for the requirement `[^`]+` \(locked to": Cause(
        "The registry lacks a version that Cargo.lock names, as a mirror may for a recent release. Check your mirror, "
        "or lock the versions that it has with --setup 'cargo update && cargo fetch', which changes Cargo.lock."
    ),
    r"ResolutionImpossible|ERESOLVE|version solving failed|failed to select a version": Cause(
        "The declared versions conflict. Mend them, or choose what to install with --setup CMD."
    ),
    r"DO NOT MATCH THE HASHES|EINTEGRITY|checksum mismatch": Cause(
        "A download does not match its recorded hash. Check the lock file and your mirror, or use --setup CMD."
    ),
    r"No matching distribution|\bE404\b|ETARGET|no matching package named": Cause(
        "The registry lacks that package, or has no such version for this toolchain. Check its name. For a private "
        "registry, give its address with --env, as in --env PIP_INDEX_URL=URL, or use --setup CMD."
    ),
    r"Failed (?:building|to build)|subprocess-exited-with-error|gyp ERR|Cannot import 'setuptools": Cause(
        "A package did not build from source. If it lacks a library, use --setup 'astra-install NAME && auto'. "
        f"It may also be too old for the toolchain. {_OTHER_VERSION}"
    ),
}


def likely_cause(output: str) -> Cause:
    lines = "\n".join(line[:500] for line in output.splitlines() if re.search(_IS_MISSING, line))
    for pattern, names in _MISSING_FILES.items():
        if re.search(rf"(?i)(?<![\w/.+-])(?:{pattern})(?![\w/+-])", lines):
            advice = f"The image lacks a system package. On Debian, start --setup with 'astra-install {names} &&'."
            return Cause(advice, tuple(names.split()))
    return next((cause for pattern, cause in _CAUSES.items() if re.search(pattern, output)), Cause(_OWN_COMMAND))
