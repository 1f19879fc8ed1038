"""Signs requests to Amazon Bedrock with Signature Version 4, for accounts that have no Bedrock API key.

The credentials come only from the environment. Amazon's own lookup also asks the network's metadata server.
"""

import hashlib
import hmac
import os
import time
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from astra.models.clouds.addresses import aws_region


@dataclass(frozen=True)
class AwsLogin:
    region: str
    key_id: str
    secrets: dict[str, str] = field(repr=False)
    source = "AWS_ACCESS_KEY_ID"

    def headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        now, parts = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), urlsplit(url)
        signed = {"host": parts.netloc, "x-amz-date": now}
        if token := self.secrets["AWS_SESSION_TOKEN"]:
            signed["x-amz-security-token"] = token
        names, scope = ";".join(signed), f"{now[:8]}/{self.region}/bedrock/aws4_request"
        lines = "".join(f"{name}:{value}\n" for name, value in signed.items())
        query = "&".join(sorted(parts.query.split("&")))
        canonical = "\n".join([method, quote(parts.path), query, lines, names, _sha256(body)])
        key = f"AWS4{self.secrets['AWS_SECRET_ACCESS_KEY']}".encode()
        for text in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{_sha256(canonical.encode())}"):
            key = hmac.digest(key, text.encode(), "sha256")
        credential = f"Credential={self.key_id}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
        return signed | {"authorization": f"AWS4-HMAC-SHA256 {credential}"}


def find_login() -> AwsLogin | None:
    secrets = {name: os.environ.get(name, "").strip() for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")}
    region, key_id = aws_region(), os.environ.get(AwsLogin.source, "").strip()
    return AwsLogin(region, key_id, secrets) if region and key_id and secrets["AWS_SECRET_ACCESS_KEY"] else None


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
