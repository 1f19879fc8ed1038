import pytest

from astra.sandbox.network.host_settings import HostNetworkSettings, read_host_settings
from astra.sandbox.network.network import Network


def pem(kind, body):
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"


def test_mirrors_come_from_variables_without_their_credentials():
    host_settings = read_host_settings(
        {
            "PIP_INDEX_URL": "https://me:secret@py.corp.example/simple?token=secret",
            "PIP_EXTRA_INDEX_URL": "file:///wheels http://a.example:81/x\nhttp://b.example",
            "npm_config_registry": "http://localhost:4873/",
            "GOPROXY": "https://secret@go.corp.example|https://c.example,direct",
        }
    )
    assert host_settings.mirror_env == {
        "PIP_INDEX_URL": "https://py.corp.example/simple",
        "PIP_EXTRA_INDEX_URL": "http://a.example:81/x http://b.example",
        "NPM_CONFIG_REGISTRY": "http://localhost:4873/",
        "GOPROXY": "https://go.corp.example|https://c.example,direct",
    }
    hosts = "a.example:81 b.example:80 c.example:443 go.corp.example:443 localhost:4873 py.corp.example:443"
    assert sorted(map(str, host_settings.mirrors)) == hosts.split()


@pytest.mark.parametrize("password", ["12/secret", "12/", "12?secret", "secret#"])
def test_a_password_that_breaks_the_url_is_not_passed_on(password):
    url = f"https://me:{password}@corp.example/"
    assert read_host_settings({"PIP_INDEX_URL": url}).mirror_env == {}


def test_mirrors_come_from_the_users_files_as_editors_save_them(tmp_path):
    files = {
        ".config/pip/pip.conf": "[global]\nIndex-URL = http://py.example/%7Ea\ntrusted-host =\n  py.example\n",
        ".npmrc": '; mine\nregistry = "https://js.example/"\n//js.example/:_authToken=secret\n',
        ".config/go/env": "GOPROXY=https://old.example\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8-sig", newline="\r\n")
    assert read_host_settings({"HOME": str(tmp_path), "GOPROXY": "https://go.example"}).mirror_env == {
        "PIP_INDEX_URL": "http://py.example/%7Ea",
        "PIP_TRUSTED_HOST": "py.example",
        "NPM_CONFIG_REGISTRY": "https://js.example/",
        "GOPROXY": "https://go.example",
    }


def test_nothing_is_read_from_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".npmrc").write_text("registry=http://planted.example")
    (tmp_path / "pip.conf").write_text("[global]\nindex-url=http://planted.example")
    (tmp_path / "ca.pem").write_text(pem("CERTIFICATE", "AAAA"))
    host_settings = read_host_settings({"PIP_CONFIG_FILE": "pip.conf", "SSL_CERT_FILE": "ca.pem"})
    assert host_settings == HostNetworkSettings({}, frozenset(), b"")


def test_only_certificates_enter_the_sandbox(tmp_path):
    bundle = tmp_path / "bundle.pem"
    bundle.write_text(pem("CERTIFICATE", "AAAA") + pem("PRIVATE KEY", "BBBB") + pem("CERTIFICATE", "CCCC"))
    environ = {"SSL_CERT_FILE": str(bundle), "HTTPS_PROXY": "http://me:secret@proxy.example"}
    network = Network([], False, tmp_path / "log", environ=environ)
    assert network.files[network.env["PIP_CERT"]].decode() == pem("CERTIFICATE", "AAAA") + pem("CERTIFICATE", "CCCC")
    assert "secret" not in str(network.env)


def test_an_extra_authority_does_not_displace_the_public_ones(tmp_path):
    (tmp_path / "extra.pem").write_text(pem("CERTIFICATE", "AAAA"))
    certificates = read_host_settings({"NODE_EXTRA_CA_CERTS": str(tmp_path / "extra.pem")}).certificates.decode()
    assert pem("CERTIFICATE", "AAAA") in certificates
    assert certificates.count("BEGIN") > 50
