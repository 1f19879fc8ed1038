"""Azure, Bedrock and Vertex, each played by a server on loopback."""

import json
import socket
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from astra.base.config import update_config
from astra.errors import BadKeyError, ModelError, UsageError
from astra.frontends.evals.scripted_model import whole
from astra.messages import Usage
from astra.models import accounts, catalog
from astra.models.addresses import address_of
from astra.models.clouds import aws
from astra.models.endpoint import Endpoint, NoKeyError, NoModelError, resolve
from astra.models.prices import Pricing
from astra.models.providers import PROVIDERS
from tests.models.servers import MessagesServer, ResponsesServer, bash
from tests.models.support import KEY, TASK, refuse

PROJECT = {"ANTHROPIC_VERTEX_PROJECT_ID": "p", "CLOUD_ML_REGION": "us-east5"}
VERTEX_PATH = "/projects/p/locations/us-east5/publishers/anthropic"


@pytest.fixture(autouse=True)
def export(monkeypatch):
    """Sets variables. Meanwhile no host but loopback can be looked up, and an attempt fails the test."""
    others, look_up = [], socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise OSError("Only loopback may be reached.")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("no_proxy", "*")
    yield lambda **variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]
    assert not others


@pytest.mark.parametrize(
    ("name", "variables", "address"),
    [
        ("azure", {"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"}, "https://r.openai.azure.com/openai/v1"),
        ("azure", {"AZURE_OPENAI_ENDPOINT": "https://openai/openai/v1/"}, "https://openai/openai/v1"),
        ("azure", {"AZURE_OPENAI_ENDPOINT": "https://r/openai/deployments/d?api-version=1"}, "https://r/openai/v1"),
        ("foundry", {"ANTHROPIC_FOUNDRY_RESOURCE": "r"}, "https://r.services.ai.azure.com/anthropic/v1"),
        (
            "bedrock",
            {"AWS_DEFAULT_REGION": "eu-west-1"},
            "https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1",
        ),
        ("vertex", PROJECT, f"https://us-east5-aiplatform.googleapis.com/v1{VERTEX_PATH}"),
        (
            "vertex",
            PROJECT | {"CLOUD_ML_REGION": "global"},
            f"https://aiplatform.googleapis.com/v1{VERTEX_PATH.replace('us-east5', 'global')}",
        ),
    ],
)
def test_address(export, name, variables, address):
    with pytest.raises(UsageError, match=r"no address for .* Set [A-Z_]+"):
        resolve(f"{name}/m", None, KEY, print)
    export(**variables)
    assert address_of(PROVIDERS[name]) == address


def test_a_region_cannot_lead_to_another_host(export):
    export(AWS_REGION="elsewhere.invalid/", AWS_BEARER_TOKEN_BEDROCK=KEY)
    with pytest.raises(UsageError, match="AWS_REGION"):
        resolve("bedrock/m", None, None, print)
    assert accounts.in_use() == []


@pytest.mark.parametrize(
    ("name", "variable", "path", "header"),
    [
        ("azure", "AZURE_OPENAI_ENDPOINT", "/openai/v1/responses", {"api-key": KEY}),
        ("foundry", "ANTHROPIC_FOUNDRY_BASE_URL", "/v1/messages", {"x-api-key": KEY}),
        ("bedrock", "ANTHROPIC_BEDROCK_BASE_URL", "/anthropic/v1/messages", {"x-api-key": KEY}),
        (
            "vertex",
            "ANTHROPIC_VERTEX_BASE_URL",
            f"{VERTEX_PATH}/models/m@1:streamRawPredict",
            {"authorization": f"Bearer {KEY}"},
        ),
    ],
)
def test_a_conversation(world, export, name, variable, path, header):
    server = world.start((ResponsesServer if name == "azure" else MessagesServer)([bash("ls"), "Done."]))
    export(**PROJECT, **{variable: server.url.removesuffix("/v1"), PROVIDERS[name].key_variable: KEY})
    world.converse(world.connect(f"{name}/m@1", key=None, protocol="tools"), TASK, 2)
    request = server.requests[-1]
    assert (server.refusals, request.path) == ([], path)
    assert {name: value for name, value in request.headers.items() if KEY in value} == header
    expected = (None, "2026-10-21") if name == "vertex" else ("m@1", None)
    assert (request.json.get("model"), request.json.get("anthropic_version")) == expected


@pytest.mark.parametrize("name", ["foundry", "bedrock", "vertex"])
def test_the_default_model_has_a_price_and_a_key_is_not_checked(name):
    endpoint = Endpoint(PROVIDERS[name].default_model, "https://cloud.invalid", KEY, PROVIDERS[name])
    assert Pricing(endpoint).estimate(Usage(prompt_tokens=1))
    assert catalog.check_key(endpoint) is False


def test_a_clouds_credentials_do_not_displace_a_provider_or_a_gateway(export):
    export(AWS_REGION="us-east-1", AWS_BEARER_TOKEN_BEDROCK=KEY)
    assert resolve(None, None, None, print).provider.name == "bedrock"
    export(GROQ_API_KEY=KEY)
    assert resolve(None, None, None, print).provider.name == "groq"
    assert resolve("azure/gpt", "http://127.0.0.1:1", None, print).gateway
    export(AZURE_OPENAI_ENDPOINT="https://r.invalid")
    update_config(base_url="http://127.0.0.1:1")
    assert resolve("azure/gpt", "http://127.0.0.1:1", None, print).gateway
    assert not resolve("azure/gpt", "http://127.0.0.1:1", KEY, print).gateway


AWS_KEYS = {"AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "KEYID", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}


def test_a_signature_is_the_one_that_amazons_sdk_makes(export, monkeypatch):
    """botocore's SigV4Auth gave this value for the same request, keys and time."""
    export(**AWS_KEYS, AWS_SESSION_TOKEN="made-up-token")
    monkeypatch.setattr(aws.time, "gmtime", lambda: (2027, 1, 2, 3, 4, 5, 5, 2, 0))
    headers = aws.find_login().headers("POST", "https://bedrock.invalid/anthropic/v1/messages?b=2&a=1", b"{}")
    assert headers["authorization"] == (
        "AWS4-HMAC-SHA256 Credential=KEYID/20270102/us-east-1/bedrock/aws4_request, "
        "SignedHeaders=host;x-amz-date;x-amz-security-token, "
        "Signature=b40d0e3cfc254246b2058818b000ff572a1dabf115aba0b7937e6cb9807a8fa2"
    )


def test_aws_access_keys_are_used_only_when_bedrock_is_named(world, export):
    server = world.serve(refuse("The canonical request had x-amz-security-token:made-up-token", 403))
    export(**AWS_KEYS, AWS_SESSION_TOKEN="made-up-token", ANTHROPIC_BEDROCK_BASE_URL=server.url)
    with pytest.raises(NoModelError):
        resolve(None, None, None, print)
    with pytest.raises(ModelError) as failure:
        world.ask(world.connect("bedrock/m", key=None))
    assert "made-up" not in str(failure.value)
    assert server.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=KEYID/")


def service_account():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    return {"type": "service_account", "client_email": "agent@p.invalid", "private_key": key}


def user_login():
    return {
        "type": "authorized_user",
        "refresh_token": "r",
        "client_id": "i",
        "client_secret": "s",
        "quota_project_id": "q",
    }


@pytest.mark.parametrize(("make", "grant"), [(service_account, "jwt-bearer"), (user_login, "refresh_token")])
def test_vertex_gets_tokens_from_a_credentials_file_and_renews_them(world, export, tmp_path, make, grant):
    tokens = world.serve(*(whole({"access_token": name, "expires_in": life}) for name, life in (("a", 1), ("b", 3600))))
    (tmp_path / "key.json").write_text(json.dumps(make() | {"token_uri": tokens.url}))
    server = world.start(MessagesServer(["1", "2", "3"]))
    export(**PROJECT, ANTHROPIC_VERTEX_BASE_URL=server.url, GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "key.json"))
    (tmp_path / "netrc").write_text("default login me password private")
    export(NETRC=str(tmp_path / "netrc"))
    world.converse(world.connect("vertex/m", key=None), TASK, 3)
    assert "authorization" not in tokens.requests[0].headers
    assert [request.headers["authorization"] for request in server.requests] == ["Bearer a", "Bearer b", "Bearer b"]
    assert server.requests[0].headers.get("x-goog-user-project") == ("q" if make is user_login else None)
    assert parse_qs(tokens.requests[0].body.decode())["grant_type"][0].endswith(grant)


@pytest.mark.parametrize("content", [None, "junk", '{"type": "external_account"}', '{"type": "service_account"}'])
def test_vertex_looks_nowhere_else_for_credentials(world, export, tmp_path, content):
    export(**PROJECT, ANTHROPIC_VERTEX_BASE_URL=world.decoy.url)
    with pytest.raises(NoKeyError, match="gcloud auth"):
        resolve("vertex/m", None, None, print)
    if content:
        (tmp_path / "key.json").write_text(content)
    export(GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "key.json"))
    with pytest.raises(BadKeyError, match=r"key\.json"):
        world.ask(world.connect("vertex/m", key=None))
    assert not world.decoy.requests


@pytest.mark.parametrize("variable", ["GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"])
def test_a_relative_path_cannot_make_the_workspace_choose_the_login(world, export, tmp_path, monkeypatch, variable):
    name = "application_default_credentials.json"
    (tmp_path / name).write_text(json.dumps(user_login() | {"token_uri": world.decoy.url}))
    monkeypatch.chdir(tmp_path)
    export(**PROJECT, ANTHROPIC_VERTEX_BASE_URL=world.decoy.url, **{variable: "." if "SDK" in variable else name})
    with pytest.raises(BadKeyError, match="absolute path"):
        world.ask(world.connect("vertex/m", key=None))
    assert not world.decoy.requests
