"""Recognising a credential file by its name or by its content.

The prefixes, alphabets and lengths of the tokens, and the armour of a private key, follow gitleaks' default rules
(github.com/gitleaks/gitleaks, config/gitleaks.toml at commit 0049b04). The file names, the PuTTY format and the rule
for keys in base64 are not from there.
"""

import re
from binascii import b2a_base64
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from functools import cache

from astra.workbench.guard.folding import fold

_FOLDER = r"/\.(?:env|(?:ssh|aws|azure|gnupg|kube|oci|secrets?|password-store|config/(?:gcloud|gh|sops|rclone))/)"
"""Everything below these is a credential. `.env` is a prefix, and matches a file's own name too."""
_SOURCE_EXTENSIONS = frozenset(
    {
        *("py", "pyi", "pyx", "js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "vue", "svelte", "astro", "html"),
        *("css", "scss", "go", "rs", "c", "h", "cc", "cpp", "hpp", "m", "mm", "swift", "zig", "java", "kt", "scala"),
        *("groovy", "clj", "cs", "fs", "rb", "erb", "php", "pl", "pm", "lua", "dart", "ex", "exs", "erl", "hs", "ml"),
        *("r", "jl", "tf", "proto"),
    }
)

# The rules on a file's name see it without leading dots, so `npmrc` stands for `.npmrc` too.
_SOURCE_NAME = r"(?:wp-config(?!-sample)|local_settings|settings[._]local|(?:dev|prod)\.secret)\b"
"""These are the few source files that exist to hold passwords."""
_DATA = r"\.(?:json|ya?ml|toml|ini|cfg|conf|properties|xml|csv|txt)"
_NAMES = (
    # Keys.
    r"(?:id_(?:rsa|dsa|ecdsa|ed25519)|ssh_host_\w+_key|deploy[_-]key|private[_-]?key)(?:[_-][\w-]*)?",
    r"secring\.gpg|(?:private|secret)[\w-]*\.(?:asc|gpg|pgp|der)|age[_-]?keys?|wallet\.dat",
    # Clouds.
    r"(?:[\w.-]*[_.-])?kubeconfig(?:\.ya?ml)?|s3cfg|boto|rclone\.conf|accesstokens\.json|azureauth\.json",
    r"(?:client_secret|service[_-]?account|[\w-]*firebase-adminsdk)[\w.-]*\.json|(?:gcp|gcloud|sa)[_-]key\.json",
    # Registries and tools.
    r"npmrc|yarnrc(?:\.yml)?|pypirc|netrc|git-credentials|dockercfg|dockerconfigjson|auth\.(?:json|toml)|sentryclirc",
    r"pgpass(?:\.conf)?|pg_service\.conf|my(?:login)?\.cnf|htpasswd|htdigest|terraformrc|terraform\.rc|databrickscfg",
    r"vault[_-]?(?:token|pass(?:word)?)(?:[_-]file)?|kaggle\.json|tokens?\.(?:json|pickle)",
    # Frameworks.
    r"dev\.vars(?:\.[\w-]+)?|flaskenv|local\.settings\.json|(?:key|keystore|signing)\.properties",
    r"credentials\.tfrc\.json|http-client\.private\.env\.json|(?:secrets?|credentials|creds|passwords?|token|api_?key)",
    rf"(?:[\w.-]*[_.-])?(?:secrets?|credentials|creds|accesskeys)(?:\.(?!example|sample|template|schema)\w+)?{_DATA}",
)
_NAME = "|".join(_NAMES)
_ENDINGS = (
    *(".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".pkcs12", ".jks", ".jceks", ".keystore", ".ppk", ".kdb", ".kdbx"),
    *(".agekey", ".keytab", ".ovpn", ".secret", ".secrets", ".htpasswd", ".publishsettings"),
    *(".tfvars", ".tfvars.json", ".tfstate"),
)
_PUBLIC_BUNDLES = frozenset({"cacert.pem", "ca-bundle.pem", "ca-certificates.pem", "roots.pem"})
"""These hold the certificates of authorities, and an empty one would break every TLS connection that uses it."""
_NAME_IN_FOLDER = {
    **dict.fromkeys(["database.yml", "database.yaml"], "/config/"),
    "config.json": "/.docker/",
    "settings.xml": "/.m2/",
    "gradle.properties": "/.gradle/",
    "config": "/.bundle/",
}

_COPY_MARK = (
    # People, editors and atomic saves add these to the end of a name.
    r"[~#]$|___jb_\w+$|~rf\w+\.tmp$|\.sb-\w+-\w+$|\.(?:sw[a-px]|kate-swp|crswap|vsctmp|rej|txt|~\d+)$"
    r"|[._-](?:bak|bk|bkp|backup|orig|old|new|save|copy|te?mp|local|dev|staging|prod|production)\d*$"
    r"|[._-](?:\d+|[\da-f]{8,})$"
    # File managers put these before the extension, if there is one.
    r"| (?:(?:- )?copy(?: \d+)?|\d+|\([^()]*\))(?=\.|$)"
)
_RANDOM_ENDING = r"\.(?:tmp)?\w{6}$"
"""rsync and other users of mkstemp write `.name.XXXXXX` and then rename it."""

_TOKENS = (
    # A signed URL names an AWS key without its secret, and is common in logs and data. There a date follows the key.
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z2-7]{16}\b(?!(?:/|%2F)\d{8})|ABSK[A-Za-z0-9+/]{109}",
    r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{82}",  # GitHub
    r"gl(?:pat|dt|rt|ptt|oas|soat|agent|imt|ft)-[\w-]{20}|GR1348941[\w-]{20}",  # GitLab
    r"xox[abeoprs]-\d{1,14}-[A-Za-z0-9-]{18}[A-Za-z0-9-]{0,40}|xapp-\d-[A-Z0-9]{8,14}-\d{8,14}-[a-z0-9]{16}",  # Slack
    r"hooks\.slack\.com/(?:services|workflows|triggers)/[A-Za-z0-9+/]{43}",
    r"sk_(?:live|test|prod)_[A-Za-z0-9]{24}|rk_(?:live|test|prod)_[A-Za-z0-9]{24}",  # Stripe
    r"sk-(?:proj|svcacct|admin)-[\w-]{100}|sk-[A-Za-z0-9]{20}T3BlbkFJ[A-Za-z0-9]{20}",  # OpenAI
    r"sk-ant-[a-z]{3,5}\d\d-[\w-]{80}",  # Anthropic
    r"AIza[\w-]{35}(?![\w-])",  # Google
    r"npm_[A-Za-z0-9]{36}\b|pypi-AgEIcHlwaS5vcmc[\w-]{50}|rubygems_[a-f0-9]{48}|AKCp[A-Za-z0-9]{69}\b",  # Registries
    r"hf_[A-Za-z]{34}\b|api_org_[A-Za-z]{34}\b|pplx-[A-Za-z0-9]{48}",  # Hugging Face and Perplexity
    r"SG\.[\w-]{22}\.[\w-]{43}|SK[a-fA-F0-9]{32}\b|xkeysib-[a-f0-9]{64}",  # SendGrid, Twilio and Brevo
    r"do[opr]_v1_[a-f0-9]{64}|HRKU-AA[\w-]{58}|fm2_[A-Za-z0-9+/]{100}",  # DigitalOcean, Heroku and Fly.io
    r"hv[sb]\.[\w-]{90}|atlasv1\.[\w-]{60}|pul-[a-f0-9]{40}",  # Vault, Terraform and Pulumi
    r"dp\.pt\.[A-Za-z0-9]{43}|ops_eyJ[A-Za-z0-9+/]{250}",  # Doppler and 1Password
    r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32}|dapi[a-f0-9]{32}\b",  # Shopify and Databricks
    r"glsa_[A-Za-z0-9]{32}_[a-fA-F0-9]{8}|sntryu_[a-f0-9]{64}",  # Grafana and Sentry
    r"lin_api_[A-Za-z0-9]{40}|ntn_\d{11}[A-Za-z0-9]{35}|ATATT3[\w-]{170}",  # Linear, Notion and Atlassian
    r"AGE-SECRET-KEY-1[A-Z0-9]{58}",  # age
    # A kubeconfig or a Kubernetes secret holds a PEM key in base64. The last group depends on the bytes that follow.
    *(
        b2a_base64(f"-----BEGIN {kind}PRIVATE KEY-----".encode(), newline=False)[:-4].decode() + "[A-Za-z0-9+/]{80}"
        for kind in ("", "RSA ", "EC ", "OPENSSH ")
    ),
)
"""Every repeat here and in the keys' patterns has a limit, which keeps a search linear on hostile input."""
_TOKEN = rf"[\n_./+%-](?:[nt]|3D|)(?:{'|'.join(_TOKENS)})".encode()
"""A token starts a word or a part of one, perhaps after the rest of an escaped line break, tab or equals sign."""

_GAP = r"(?:\\[nrt]|&#\w{1,3};|b['\"]|[^A-Za-z0-9]){0,200}+"
"""This spans a line break in a key, along with the quotes, escapes and indentation of whatever file it is pasted in."""
_BODY = r"(?:[A-Za-z0-9+]|\\?/){40}"
_PEM_KEY = (
    rf"BEGIN [A-Z0-9 ]{{0,30}}PRIVATE KEY(?: BLOCK)? ?----{_GAP}"
    rf"(?:[A-Z][A-Za-z-]{{2,12}}: [^\n\\]{{0,200}}+{_GAP}){{0,6}}+({_BODY})"
).encode()
_PUTTY_KEY = rf"Private-Lines: \d{{1,3}}{_GAP}({_BODY})".encode()
_PLACEHOLDER = rb"(?i)x{8}|0{12}|example|your[_-]?(?:api|key|token|secret)"

_WORD_MASK = bytes(byte < 128 and (chr(byte).isalnum() or chr(byte) in "_./+%-") for byte in range(256))
"""This table turns each byte of a token or a URL's path into 1, and every other byte into 0."""
_LONG_WORD = b"\1" * 20
"""No token is shorter than this."""
_SNIFFED_BYTES = 8000
"""git looks this far for a NUL when it decides whether a file is binary."""

# Compiling is left to the first use, as it takes longer than the rest of the import.
_text_pattern = cache(re.compile)
_bytes_pattern = cache(re.compile)


def is_credential_path(path: str) -> bool:
    """Judge by name alone whether the file or link at a relative path is a credential, or a backup of one."""
    path = f"/{fold(path)}"
    if "/." in path and _text_pattern(_FOLDER).search(path):
        return True
    name = path.rpartition("/")[2]
    folder = path[: len(path) - len(name)]
    # Each round takes one mark of a copy off the name, until the original's name is left.
    while True:
        bare = name.lstrip(".#~_").removeprefix("copy of ").lstrip("._")
        stem, _, extension = bare.rpartition(".")
        if name.removesuffix(bare).endswith(".") and bare.startswith("env"):
            return True
        if stem and extension in _SOURCE_EXTENSIONS:
            return _text_pattern(_SOURCE_NAME).match(bare) is not None
        if _is_credential_name(folder, bare):
            return True
        original = _text_pattern(_COPY_MARK).sub("", name)
        if original == name and name.startswith("."):
            original = _text_pattern(_RANDOM_ENDING).sub("", name)
        if original == name:
            return "/secrets/" in folder
        name = original


def _is_credential_name(folder: str, name: str) -> bool:
    if name.endswith(_ENDINGS):
        return name not in _PUBLIC_BUNDLES
    if name in _NAME_IN_FOLDER:
        return folder.endswith(_NAME_IN_FOLDER[name])
    return _text_pattern(_NAME).fullmatch(name) is not None


def holds_credential(head: bytes) -> bool:
    """Judge whether the start of a text file holds a private key or a well-known token that is no placeholder."""
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    if head.find(0, 0, _SNIFFED_BYTES) >= 0:
        return False
    mask = head.translate(_WORD_MASK)
    if mask.find(_LONG_WORD) < 0:
        return False
    # Searching only the long words for tokens is several times quicker than searching the whole text.
    words = [head[word.start() : word.end()] for word in _bytes_pattern(_LONG_WORD + b"\1*").finditer(mask)]
    candidates = [
        *_bytes_pattern(_TOKEN).findall(b"\n" + b"\n".join(words)),
        *_bytes_pattern(_PEM_KEY).findall(head),
        *_bytes_pattern(_PUTTY_KEY).findall(head),
    ]
    return any(not _bytes_pattern(_PLACEHOLDER).search(candidate) for candidate in candidates)
