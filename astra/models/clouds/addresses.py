"""Reads the cloud providers' addresses, which depend on the account, from the variables of the makers' SDKs."""

import os
import re

from astra.errors import UsageError


def azure() -> str:
    """Return the resource's versionless API. The variable may hold any address of the resource, as the portal shows."""
    url = os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip()
    return url and re.sub(r"(?<!/)(/openai(/.*)?|/)?(\?.*)?$", "/openai/v1", url, count=1)


def foundry() -> str:
    if url := os.environ.get("ANTHROPIC_FOUNDRY_BASE_URL", "").strip():
        return url.rstrip("/").removesuffix("/v1") + "/v1"
    resource = _name_from("ANTHROPIC_FOUNDRY_RESOURCE")
    return resource and f"https://{resource}.services.ai.azure.com/anthropic/v1"


def bedrock() -> str:
    if url := os.environ.get("ANTHROPIC_BEDROCK_BASE_URL", "").strip():
        return url.rstrip("/").removesuffix("/v1").removesuffix("/anthropic") + "/anthropic/v1"
    region = aws_region()
    return region and f"https://bedrock-runtime.{region}.amazonaws.com/anthropic/v1"


def aws_region() -> str:
    return _name_from("AWS_REGION", "AWS_DEFAULT_REGION")


def vertex() -> str:
    project, region = _name_from("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"), _name_from("CLOUD_ML_REGION")
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    default = f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1"
    root = os.environ.get("ANTHROPIC_VERTEX_BASE_URL", "").strip().rstrip("/") or default
    return project and region and f"{root}/projects/{project}/locations/{region}/publishers/anthropic"


def _name_from(*variables: str) -> str:
    """Read the first variable that is set. The name becomes part of an address, so it must not lead to another host."""
    for variable in variables:
        if name := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII):
                raise UsageError(f"{variable} must be a plain name, of letters, digits and hyphens.")
            return name
    return ""
