"""Every token and key here is made up at run time, so that no scanner flags this file."""

import json
import random
import string
from base64 import b64encode
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from textwrap import indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.workbench.guard.credentials import holds_credential, is_credential_path

CREDENTIALS = """
    .env .env.local .env.example .envrc .env.js .envs/production/django prod.env docker/db.env .dev.vars .dev.vars.beta
    id_rsa keys/id_ed25519 id_ed25519_sk id_rsa_work deploy_key ssh_host_rsa_key server.pem example.rs.key a.p12 a.pfx
    AuthKey_AB12.p8 release.jks upload.keystore login.ppk vault.kdbx secring.gpg private-key.asc age-key.txt me.agekey
    .aws/credentials credentials dev_accessKeys.csv service-account.json serviceAccountKey.json gcp-key.json
    application_default_credentials.json client_secret_12-ab.apps.json app-firebase-adminsdk-ab1-c2.json token.json
    .azure/msal_token_cache.json kubeconfig prod.kubeconfig kubeconfig.yaml .kube/config .config/gcloud/access_tokens.db
    .npmrc .yarnrc.yml .pypirc .netrc _netrc .git-credentials .docker/config.json .cargo/credentials.toml
    .gem/credentials auth.json .pgpass .my.cnf .htpasswd .vault-token .vault_pass vault-password.txt .m2/settings.xml
    terraform.tfvars prod.auto.tfvars.json terraform.tfstate terraform.tfstate.1700000000.backup .terraformrc
    secrets.yml secrets.json secrets.prod.yaml k8s/db-secret.yaml credentials.json config/master.key config/database.yml
    wp-config.php app/local_settings.py config/prod.secret.exs local.settings.json .streamlit/secrets.toml
    android/key.properties .ssh/config .gnupg/pubring.kbx secrets/db_password secrets/a/b.txt .secrets/load.py .secrets
""".split()  # noqa: SIM905
ORDINARY = """
    secrets.py credentials.ts environment.py env.py env/main.go key.js id_rsa.pub id_rsa-cert.pub keys.json monkey key
    README.md package.json config.json src/config database.yml gradle.properties pom.xml tokenizer.json netrc.py
    vite.env.d.ts app.key.ts secrets/manager.go secrets/__init__.py app/secrets/page.tsx mysecrets/a.txt credentials.zig
    docs/secrets.md secrets.example.json terraform.tfvars.example wp-config-sample.php main.tf server.crt settings.py
    certifi/cacert.pem .gitignore .github/workflows/ci.yml .sshd/a kubeconfig.go service-account.yaml secretary.json
    credentials_old.py test_local_settings.py Makefile environment.yml photo.png
""".split()  # noqa: SIM905
BACKUPS = [
    *("{name}~", "{name}.~2~", ".{name}.swp", ".{name}.swo", "#{name}#", ".#{name}", ".{name}.kate-swp"),
    *("{name}.bak", "{name}.orig", "{name}.old", "{name}.save", "{name}.save.1", "{name}-backup", "{name}.2024-01-31"),
    *("{stem} copy{ext}", "{stem} copy 2{ext}", "{stem} (1){ext}", "{stem} - Copy{ext}", "Copy of {name}"),
    *("{name}___jb_tmp___", "{name}___jb_old___", "{name}.tmp", "{name}.tmp.412.1700000000", "{name}.3735928559"),
    *(".{name}.Ab3xZq", "{name}.crswap", "{name}.sb-1a2b3c4d-Ab3xZq", "{name}~RF1a2b3c.TMP"),
]


def backup(path, form):
    folder, slash, name = path.rpartition("/")
    dot = name.rfind(".") if "." in name[1:] else len(name)
    return folder + slash + form.format(name=name, stem=name[:dot], ext=name[dot:])


@pytest.mark.parametrize("path", CREDENTIALS)
def test_a_credential_and_its_backups_are_known_by_name(path):
    spellings = [path, f"deep/er/{path}", *(backup(path, form) for form in BACKUPS)]
    assert [spelling for spelling in spellings if not is_credential_path(spelling)] == []


@pytest.mark.parametrize("path", ORDINARY)
def test_an_ordinary_file_and_its_backups_stay_visible(path):
    spellings = [path, f"deep/er/{path}", *(backup(path, form) for form in ("{name}~", "{name}.bak", "#{name}#"))]
    assert list(filter(is_credential_path, spellings)) == []


@given(st.sampled_from(CREDENTIALS), st.sampled_from(BACKUPS), st.sampled_from(["{name}~", "{name}.bak", "#{name}#"]))
def test_a_backup_of_a_backup_is_known(path, first, second):
    assert is_credential_path(backup(backup(path, first), second))


@given(st.sampled_from(CREDENTIALS + ORDINARY), st.randoms(), st.sampled_from(["", ".", " ", ". "]))
def test_no_spelling_changes_the_verdict(path, rng, ending):
    lookalike = {"k": "\u212a", "s": "\u017f"}
    spelling = "".join(rng.choice([c, c.upper(), f"\u200d{c}", lookalike.get(c, c)]) for c in path)
    assert is_credential_path(spelling.replace("/", f"{ending}/") + ending) == (path in CREDENTIALS)


@given(st.text(st.sampled_from("./~# \n\udcff") | st.characters(), max_size=30))
def test_any_name_in_a_credentials_folder_is_one(name):
    assert is_credential_path(f".ssh/{name}")
    assert is_credential_path(f"{name}/.env")


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def armour(kind, body=None, headers=""):
    body = body or b64encode(random.Random(0).randbytes(48)).decode()
    return f"-----BEGIN {kind}-----\n{headers}{body}\n-----END {kind}-----\n"


HEX = "0123456789abcdef"
PRIVATE = "PRIVATE KEY"
PEM = armour(f"RSA {PRIVATE}")
TOKENS = [
    ("AKIA", noise(16, string.ascii_uppercase + "234567")),
    ("ghp_", noise(36)),
    ("github_pat_", f"{noise(22)}_{noise(59)}"),
    ("glpat-", noise(20)),
    ("xoxb-", f"{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}"),
    ("hooks.slack.com/services/", f"T{noise(10)}/B{noise(10)}/{noise(24)}"),
    ("sk_live_", noise(99)),
    ("sk-proj-", f"{noise(74)}T3BlbkFJ{noise(74)}"),
    ("sk-", f"{noise(20)}T3BlbkFJ{noise(20)}"),
    ("sk-ant-api03-", f"{noise(93)}AA"),
    ("AIza", noise(35)),
    ("npm_", noise(36)),
    ("pypi-AgEIcHlwaS5vcmc", noise(120)),
    ("hf_", noise(34, string.ascii_letters)),
    ("SG.", f"{noise(22)}.{noise(43)}"),
    ("SK", noise(32, HEX)),
    ("dop_v1_", noise(64, HEX)),
    ("hvs.", noise(95)),
    ("shpat_", noise(32, HEX)),
    ("AGE-SECRET-KEY-1", noise(58, "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L")),
]
KEYS = {
    "pem": PEM,
    "pkcs8": armour(PRIVATE),
    "openssh": armour(f"OPENSSH {PRIVATE}", b64encode(b"openssh-key-v1\0" + bytes(40)).decode()),
    "encrypted": armour(f"EC {PRIVATE}", headers=f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{noise(32, HEX)}\n\n"),
    "pgp": armour(f"PGP {PRIVATE} BLOCK", headers="Version: 2\nComment: For signing\n\n"),
    "putty": f"Public-Lines: 1\n{noise(64)}\nPrivate-Lines: 1\n{noise(48)}\n",
    "service account": json.dumps({"private_key": PEM}),
    "escaped twice": json.dumps(json.dumps(PEM)),
    "escaped slashes": json.dumps(armour(PRIVATE, "/".join([noise(21)] * 3))).replace("/", "\\/"),
    "yaml": "key: |\n" + indent(PEM, " " * 8),
    "source": " +\n".join(json.dumps(line) for line in PEM.splitlines(keepends=True)),
    "one line": PEM.replace("\n", " "),
    "kubeconfig": f"client-key-data: {b64encode(PEM.encode()).decode()}",
    "after a placeholder": armour(PRIVATE, "x" * 64) + PEM,
}
HARMLESS = {
    "empty": "",
    "password": f'password = "{noise(40)}"',
    "certificate": armour("CERTIFICATE"),
    "public key": armour("PUBLIC KEY"),
    "header alone": f'START = "-----BEGIN {PRIVATE}-----"\ndigest = "{noise(64, HEX)}"',
    "shortened key": armour(PRIVATE, "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC..."),
    "crossed-out key": armour(PRIVATE, "X" * 64),
    "documented key": "AKIA" + "IOSFODNN7" + "EXAMPLE",
    "signed url": f"?X-Amz-Credential={''.join(TOKENS[0])}%2F20240131%2Fus-east-1",
    "inside a longer word": f"{noise(30)}AIza{noise(35)}",
    "identifiers": "npm_config_registry_for_the_whole_workspace hf_hub_download_with_retries sk-fading-circle-spinner",
}


@pytest.mark.parametrize(("prefix", "rest"), TOKENS, ids=[prefix for prefix, _ in TOKENS])
def test_a_token_is_found_and_its_placeholder_is_not(prefix, rest):
    for place in ("{}", "KEY={}\n", '"a\\n{}"', "https://me:{}@host/", "?key%3D{}&a", "KEY_{}", "${{KEY:-{}}}"):
        assert holds_credential(place.format(prefix + rest).encode()), place
    for placeholder in ("x" * len(rest), "X" * len(rest), "0" * len(rest), rest[:8]):
        assert not holds_credential((prefix + placeholder).encode())


@pytest.mark.parametrize("name", KEYS)
def test_a_private_key_is_found(name):
    assert holds_credential(KEYS[name].encode())


@pytest.mark.parametrize("name", HARMLESS)
def test_a_lookalike_is_not_a_credential(name):
    assert not holds_credential(HARMLESS[name].encode())


@given(
    st.sampled_from([*KEYS.values(), *map("".join, TOKENS), *HARMLESS.values()]),
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=15),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([(b"", "utf-8"), (BOM_UTF8, "utf-8"), (BOM_UTF16_LE, "utf-16-le"), (BOM_UTF16_BE, "utf-16-be")]),
)
def test_encoding_and_line_ends_do_not_change_the_verdict(text, other, newline, encoding):
    mark, codec = encoding
    head = mark + f"{other}\n{text}\n{other}".replace("\n", newline).encode(codec)
    assert holds_credential(head) == (text not in HARMLESS.values())


def test_utf16_may_be_cut_inside_a_character():
    assert holds_credential(f"{PEM}\U0001f511".encode("utf-16")[:-1])


def test_only_an_early_nul_makes_a_file_binary():
    assert not holds_credential(b"\x7fELF\0" + PEM.encode())
    assert holds_credential(b"log\n" * 5000 + b"\0" + PEM.encode())


@pytest.mark.parametrize(
    "unit",
    ["a", "-", "sk-", "xoxb-1.", f"BEGIN {PRIVATE}-----", f"Comment: BEGIN {PRIVATE}-----\n", "Private-Lines: 1"],
)
def test_a_megabyte_of_false_starts_does_not_hide_a_key(unit):
    hostile = (unit * (2**20 // len(unit)) + "\n!" + "a" * 20).encode()
    assert not holds_credential(hostile)
    assert holds_credential(hostile + b"\n" + PEM.encode())
