"""Turns a Google credentials file into access tokens for Vertex AI.

Google's own lookup is not used, because it also asks the network's metadata server. For the same reason, only the two
kinds of file that hold their own secret are read.
"""

import os
from pathlib import Path
from typing import Any

from astra.base.redaction import remember
from astra.errors import BadKeyError, ServerError
from astra.models.lenient_json import get, parse

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TOKEN_URL = "https://oauth2.googleapis.com/token"
_ADVICE = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file."


class GoogleLogin:
    def __init__(self, path: Path) -> None:
        self.source = str(path)
        self.secrets: dict[str, str] = {}
        self._path = path
        self._credentials: Any = None

    def headers(self, method: str, url: str, body: bytes) -> dict[str, str]:
        """Return the headers that authorise a request, fetching a new token if the last one is about to expire."""
        import requests
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        headers: dict[str, str] = {}
        try:
            self._credentials = self._credentials or self._load()
            if not self._credentials.valid:
                with requests.Session() as session:
                    session.auth = lambda request: request  # Otherwise a password from `.netrc` would be added.
                    self._credentials.refresh(Request(session))
        except TransportError as error:
            raise ServerError("Cannot reach Google to get an access token.") from error
        except (GoogleAuthError, OSError, ValueError, LookupError, TypeError) as error:
            raise BadKeyError(f"{self._path} gave no access token ({type(error).__name__}). {_ADVICE}") from error
        self.secrets["access token"] = self._credentials.token
        remember(self._credentials.token)
        self._credentials.apply(headers)
        return headers

    def _load(self) -> Any:
        from google.oauth2 import credentials, service_account

        if not self._path.is_absolute():  # The file names the server that is asked for tokens.
            raise BadKeyError(
                f"{self._path} is not read, because a relative path could name a file of the repository's. "
                "Give an absolute path in GOOGLE_APPLICATION_CREDENTIALS or CLOUDSDK_CONFIG."
            )
        info = get(dict, parse(self._path.read_text("utf-8-sig")))
        if info.get("type") == "service_account":
            return service_account.Credentials.from_service_account_info(info, scopes=_SCOPES)  # type: ignore[no-untyped-call]
        if info.get("type") != "authorized_user":
            raise BadKeyError(f"{self._path} is neither a service account's key nor a user's login. {_ADVICE}")
        secrets = {name: info[name] for name in ("refresh_token", "client_id", "client_secret")}
        url, project = info.get("token_uri", _TOKEN_URL), info.get("quota_project_id")
        return credentials.Credentials(None, token_uri=url, quota_project_id=project, **secrets)  # type: ignore[no-untyped-call]


def find_login() -> GoogleLogin | None:
    """Use the file that the user has named, or else the one that gcloud has written."""
    if named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return GoogleLogin(Path(named).expanduser())
    folder = Path(os.environ.get("CLOUDSDK_CONFIG") or "~/.config/gcloud").expanduser()
    return GoogleLogin(path) if os.path.isfile(path := folder / "application_default_credentials.json") else None
