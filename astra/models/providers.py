"""The services that astra knows by name. Their differences are described here as data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from astra.models.clouds import addresses, aws, google

Api = Literal["chat", "responses", "messages"]
Login = aws.AwsLogin | google.GoogleLogin
"""Credentials that stand in for an API key, and make the headers of each request."""


@dataclass(frozen=True)
class Cloud:
    """A provider at which each account has an address of its own."""

    address: Callable[[], str]
    """Reads the address from the environment. It is empty if that is not set up."""
    variables: str
    """Names the variables that the address needs, for a message to the user."""
    find_login: Callable[[], Login | None] = lambda: None
    login_advice: str = ""


@dataclass(frozen=True)
class Provider:
    name: str
    title: str
    url: str
    key_variable: str
    default_model: str = ""
    url_variable: str = ""
    """The variable in which the provider's own SDK takes another base URL. The key then goes to that URL."""
    local: bool = False
    """Whether it runs on the user's own hardware, and so needs no key and has no list price."""
    cloud: Cloud | None = None
    api: Api = "chat"
    key_headers: tuple[str, ...] = ("authorization",)
    default_effort: str | None = None
    """The effort that turns reasoning on, where it would otherwise be off."""
    max_tokens: int | None = None
    """The token limit to send, where the service's own default is too low to write a file."""
    max_tokens_field: str = "max_tokens"
    ask_for_usage: bool = True
    """Whether the request must ask for token counts to be included in the stream."""
    reports_cost: bool = False
    pricing_id: str | None = None
    """The provider's id in genai-prices."""
    lists_models: bool = True
    key_check_path: str = "/models"
    """A path that costs nothing and needs a valid key. Some providers list their models to anyone."""
    placeholder_signature: str | None = None
    """The value to send as the signature of a tool call that another model made."""
    needs_reply_after_tool: bool = False
    """Whether the service refuses a user message that comes straight after a tool's result."""
    truncates_silently: bool = False
    """Whether the service drops old messages, with no error, when the conversation does not fit."""


GATEWAY = Provider("gateway", "the gateway", "", "ASTRA_GATEWAY_API_KEY")
JEV = Provider("jev", "Jev", "https://api.typesafe.ai/v1", "TYPESAFE_API_KEY", "jev-latest", "TYPESAFE_BASE_URL")

_PROVIDERS = (
    Provider(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "gpt-5.6-terra",
        url_variable="OPENAI_BASE_URL",
        api="responses",
        max_tokens_field="max_completion_tokens",
        pricing_id="openai",
    ),
    Provider(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "claude-sonnet-5",
        url_variable="ANTHROPIC_BASE_URL",
        api="messages",
        key_headers=("x-api-key",),
        pricing_id="anthropic",
    ),
    Provider(
        "gemini",
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-3.7-flash",
        pricing_id="google",
        placeholder_signature="skip_thought_signature_validator",
    ),
    Provider(
        "groq",
        "Groq",
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        "openai/gpt-oss-120b",
        max_tokens_field="max_completion_tokens",
        max_tokens=16_384,
        pricing_id="groq",
    ),
    Provider(
        "mistral",
        "Mistral",
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        "mistral-medium-latest",
        ask_for_usage=False,
        default_effort="high",
        pricing_id="mistral",
        needs_reply_after_tool=True,
    ),
    Provider(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "anthropic/claude-sonnet-5",
        ask_for_usage=False,
        reports_cost=True,
        pricing_id="openrouter",
        key_check_path="/key",
    ),
    Provider("ollama", "Ollama", "http://localhost:11434/v1", "OLLAMA_API_KEY", local=True, truncates_silently=True),
    Provider(
        "llamacpp", "llama.cpp", "http://127.0.0.1:8080/v1", "LLAMA_API_KEY", local=True, key_check_path="/../props"
    ),
    Provider("vllm", "vLLM", "http://localhost:8000/v1", "VLLM_API_KEY", local=True),
    Provider(
        "azure",
        "Azure OpenAI",
        "",
        "AZURE_OPENAI_API_KEY",
        cloud=Cloud(addresses.azure, "AZURE_OPENAI_ENDPOINT"),
        api="responses",
        key_headers=("api-key",),
        max_tokens_field="max_completion_tokens",
        pricing_id="azure",
    ),
    Provider(
        "foundry",
        "Microsoft Foundry",
        "",
        "ANTHROPIC_FOUNDRY_API_KEY",
        "claude-sonnet-5",
        cloud=Cloud(addresses.foundry, "ANTHROPIC_FOUNDRY_RESOURCE"),
        api="messages",
        key_headers=("x-api-key",),
        pricing_id="anthropic",
        lists_models=False,
    ),
    Provider(
        "bedrock",
        "Amazon Bedrock",
        "",
        "AWS_BEARER_TOKEN_BEDROCK",
        "global.anthropic.claude-sonnet-5",
        cloud=Cloud(addresses.bedrock, "AWS_REGION", aws.find_login, "export AWS access keys and AWS_REGION"),
        api="messages",
        key_headers=("x-api-key",),
        pricing_id="aws",
        lists_models=False,
    ),
    Provider(
        "vertex",
        "Vertex AI",
        "",
        "CLOUDSDK_AUTH_ACCESS_TOKEN",
        "claude-sonnet-5",
        cloud=Cloud(
            addresses.vertex,
            "ANTHROPIC_VERTEX_PROJECT_ID and CLOUD_ML_REGION",
            google.find_login,
            "run `gcloud auth application-default login`",
        ),
        api="messages",
        pricing_id="google",
        lists_models=False,
    ),
)
PROVIDERS = {provider.name: provider for provider in _PROVIDERS}
VERTEX = PROVIDERS["vertex"]


def find_provider(name: str) -> Provider | None:
    """Find a provider by name, ignoring case and dots, so that `OpenAI` and `llama.cpp` match too."""
    return PROVIDERS.get(name.strip().lower().replace(".", ""))
