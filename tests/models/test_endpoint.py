"""Which model, which address, and whose key. Nothing here makes a request."""

import pytest

from astra.base.config import update_config
from astra.errors import UsageError
from astra.models import keys
from astra.models.addresses import address_of
from astra.models.endpoint import NoKeyError, NoModelError, resolve
from astra.models.providers import PROVIDERS

GATEWAY = "https://gateway.invalid/v1"


def where(model=None, url=None, key=None, **options):
    endpoint = resolve(model, url, key, lambda _: None, **options)
    return endpoint.provider.name, endpoint.model, endpoint.key


def test_gateway_key_order(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-the-gateways")
    with pytest.raises(NoKeyError, match="ASTRA_GATEWAY_API_KEY"):
        where("m", GATEWAY)
    keys.store(GATEWAY, "stored")
    assert where("m", " HTTPS://Gateway.invalid/v1/chat/completions/\n") == ("gateway", "m", "stored")
    monkeypatch.setenv("ASTRA_GATEWAY_API_KEY", "variable\r\n")
    assert where("m", GATEWAY)[2] == "variable"
    assert where("m", GATEWAY, "flag")[2] == "flag"


@pytest.mark.parametrize("url", ["https://other.invalid/v1", "http://gateway.invalid/v1", "https://gateway.invalid/v2"])
def test_stored_key_stays_with_its_address(url):
    keys.store(GATEWAY, "stored")
    with pytest.raises(NoKeyError):
        where("m", url)


def test_provider_uses_only_its_own_key(monkeypatch):
    monkeypatch.setenv("ASTRA_GATEWAY_API_KEY", "gateways")
    with pytest.raises(NoKeyError, match="GROQ_API_KEY"):
        where("groq/openai/gpt-oss-20b")
    monkeypatch.setenv("GROQ_API_KEY", "groqs")
    assert where("Groq/openai/gpt-oss-20b") == ("groq", "openai/gpt-oss-20b", "groqs")
    assert where("groq/m", address_of(PROVIDERS["groq"])) == ("groq", "m", "groqs")
    assert "groqs" not in repr(resolve("groq/m", None, None, print))


def test_key_variable_follows_its_sdks_address_variable(monkeypatch):
    update_config(provider_urls=None)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert address_of(PROVIDERS["openai"]) == "https://api.openai.com/v1"
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", GATEWAY.removesuffix("/v1"))
    assert address_of(PROVIDERS["openai"]) == address_of(PROVIDERS["anthropic"]) == GATEWAY


def test_provider_prefix_beats_only_a_gateway_that_is_merely_saved(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropics")
    monkeypatch.setenv("ASTRA_GATEWAY_API_KEY", "gateways")
    through_gateway = ("gateway", "anthropic/x", "gateways")
    assert where("anthropic/x", GATEWAY) == through_gateway
    update_config(base_url=GATEWAY + "/")
    assert where("anthropic/x", GATEWAY) == ("anthropic", "x", "anthropics")
    assert where("anthropic/x", GATEWAY, explicit_url=True) == through_gateway
    assert where("x", GATEWAY) == ("gateway", "x", "gateways")
    update_config(model="anthropic/x")
    assert where("anthropic/x", GATEWAY) == through_gateway


def test_one_key_decides_and_two_do_not(world, monkeypatch):
    with pytest.raises(NoModelError, match="astra auth login"):
        where()
    monkeypatch.setenv("MISTRAL_API_KEY", "k")
    assert where("bare") == ("mistral", "bare", "k")
    assert resolve(None, None, None, world.events.append).name == "mistral/mistral-medium-latest"
    assert "mistral-medium-latest" in world.events[0].text
    with pytest.raises(NoModelError, match="whose key"):
        where("bare", key="of-unknown-origin")
    keys.store(address_of(PROVIDERS["groq"]), "k")
    with pytest.raises(NoModelError, match="groq/bare or -m mistral/bare"):
        where("bare")


def test_local_servers_need_a_model_but_no_key():
    assert where("llama.cpp/m") == ("llamacpp", "m", None)
    assert where("m", "http://[::1]:1/v1") == where("m", "http://localhost:1") == ("gateway", "m", None)
    with pytest.raises(NoKeyError):
        where("m", "http://localhost.gateway.invalid")
    with pytest.raises(NoModelError, match="-m ollama/MODEL"):
        where("ollama")


def test_hosted_providers_default_to_tools_even_at_another_address():
    defaults = {name: resolve(f"{name}/m", None, "k", print).default_protocol for name in ("openai", "groq", "ollama")}
    assert defaults == {"openai": "tools", "groq": "tools", "ollama": "text"}
    assert resolve("claude-sonnet-5", f"{GATEWAY}/messages", "k", print).default_protocol == "text"


def test_plain_http_is_warned_about(world):
    resolve("m", "http://gateway.invalid", "key", world.events.append)
    assert "unencrypted" in world.events[0].text


@pytest.mark.parametrize(
    ("url", "key"),
    [
        *[(url, "k") for url in ("host/v1", "ftp://h", "http://", "http://h:x", "http://[", "http://h/\nsecret")],
        *[(url, "k") for url in ("https://me:secret@h", "https://h?key=secret")],
        *[(GATEWAY, key) for key in ("secret\nX: y", "secreté", "Bearer secret")],
    ],
)
def test_bad_address_or_key_is_refused_unquoted(url, key):
    with pytest.raises(UsageError) as failure:
        where("m", url, key)
    assert "secret" not in str(failure.value)
