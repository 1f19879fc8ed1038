"""A service's address, wire format, and extra headers and fields."""

import pytest

from astra.base.config import update_config
from astra.base.redaction import remembered
from astra.errors import ModelError, UsageError
from astra.frontends.evals.scripted_model import whole
from astra.models import catalog
from astra.models.endpoint import resolve
from astra.models.extras import all_credentials
from tests.models.servers import SERVERS
from tests.models.support import KEY, refuse

SECRET = "header-secret-0123"


@pytest.mark.parametrize("api", SERVERS)
@pytest.mark.parametrize("chosen_by", ["address", "config"])
def test_a_gateway_chooses_its_format_and_keeps_its_query(world, api, chosen_by):
    server = world.start(SERVERS[api](["Hi"]))
    url = f"{server.gateway if chosen_by == 'address' else server.url}?api-version=1"
    update_config(services={url: {"api": api}} if chosen_by == "config" else None)
    assert world.ask(world.connect("m", url)).text == "Hi"
    [request] = server.requests
    assert (request.path, request.headers["authorization"]) == (f"/v1{server.path}?api-version=1", f"Bearer {KEY}")
    assert request.headers["x-api-key" if api == "messages" else "api-key"] == KEY


def test_models_are_listed_beside_the_chosen_format(world):
    server = world.serve(whole({"data": [{"id": "m"}]}))
    assert list(catalog.served_models(resolve("m", f"{server.url}/messages?v=1", None, print))) == ["m"]
    assert server.requests[0].path == "/v1/models?v=1&limit=1000"


def test_extras_go_only_to_their_own_service(world, monkeypatch):
    monkeypatch.setenv("TEAM_SECRET", SECRET)
    groq, gateway, other = world.serve("a", "a", provider="groq"), world.serve("b"), world.serve("c")
    body = {"top_k": 5, "stream_options": None, "tools": [{"type": "browser_search"}]}
    update_config(
        services={
            "Groq": {"headers": {"X-Team": "${TEAM_SECRET}"}, "body": body},
            f"{gateway.url}/": {
                "headers": {"Authorization": "Basic abcdefgh"},
                "body": {"stream_options": {"more": 1}},
            },
        }
    )
    for name, url in (("groq/m", None), ("m", gateway.url), ("m", other.url), ("m", groq.url + "/other")):
        world.ask(world.connect(name, url, protocol="tools"))
    requests = [groq.requests[0], gateway.requests[0], other.requests[0], groq.requests[1]]
    assert [request.headers.get("x-team") for request in requests] == [SECRET, None, None, None]
    assert [request.headers["authorization"] == "Basic abcdefgh" for request in requests] == [False, True, False, False]
    assert [request.json.get("top_k") for request in requests] == [5, None, None, None]
    assert "stream_options" not in requests[0].json
    assert [tool["type"] for tool in requests[0].json["tools"]] == ["function", "browser_search"]
    assert requests[1].json["stream_options"] == {"include_usage": True, "more": 1}


def test_header_values_are_secrets(world):
    server = world.serve(refuse(f"Bad headers: {SECRET} and token-0123456789."))
    update_config(services={server.url: {"headers": {"X-Team": SECRET, "X-Auth": "Bearer token-0123456789"}}})
    with pytest.raises(ModelError) as failure:
        world.ask(world.connect("m", server.url))
    endpoint = resolve("m", server.url, None, print)
    assert "0123" not in f"{failure.value} {endpoint!r} {endpoint.extras!r}"
    assert {SECRET, "token-0123456789"} <= remembered()
    assert list(all_credentials().values()) == list(filter(None, endpoint.secrets.values())) == ["token-0123456789"]


def test_a_credential_header_stands_in_for_a_key():
    update_config(services={"https://gateway.invalid": {"headers": {"Ocp-Apim-Subscription-Key": SECRET}}})
    assert not resolve("m", "https://gateway.invalid", None, print).lacks_key


@pytest.mark.parametrize(
    "services",
    [
        ["groq"],
        {"grok": {}},
        {"groq": "x"},
        {"groq": {"header": {}}},
        {"groq": {"api": "grpc"}},
        {"groq": {"headers": {"X": 1}}},
        {"groq": {"headers": {"X Y": SECRET}}},
        {"groq": {"headers": {"Host": SECRET}}},
        {"groq": {"headers": {"X": f"{SECRET}\r\nY: z"}}},
        {"groq": {"headers": {"X": "${ASTRA_UNSET}"}}},
        {"groq": {"body": {"messages": []}}},
        {"groq": {"body": []}},
    ],
)
def test_a_bad_entry_is_named_before_the_run_without_its_values(services):
    update_config(services=services)
    with pytest.raises(UsageError, match='"services" in') as failure:
        resolve("groq/m", None, KEY, print)
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize(
    ("header", "is_credential"),
    [
        *[(name, True) for name in ("Authorization", "X-Portkey-Api-Key", "apiKey", "X-AuthCode", "Helicone-Auth")],
        *[(name, True) for name in ("CF-Access-Client-Secret", "X-Auth-Key2", "X-Password", "Cf-Access-Jwt-Assertion")],
        *[(name, False) for name in ("X-Portkey-Provider", "X-Author", "X-Passthrough", "X-Keywords", "X-Title")],
    ],
)
def test_only_a_credential_is_struck_from_output(header, is_credential):
    update_config(services={"groq": {"headers": {header: "anthropic"}}})
    assert ("anthropic" in resolve("groq/m", None, KEY, print).secrets.values()) == is_credential
    assert bool(all_credentials()) == is_credential


def test_a_credential_header_over_plain_http_is_warned_of():
    update_config(services={"http://gateway.invalid": {"headers": {"X-Token": SECRET}}})
    notices = []
    resolve("m", "http://gateway.invalid", None, notices.append)
    assert "not HTTPS" in str(notices)
