"""A run on astra's own image, replayed on an engine that has to build it."""

import os
import shutil
import urllib.error
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from astra.base.threads import Scope
from tests.bundles.commands import exported, replayed, verdicts


class Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            answer = urllib.request.urlopen(self.path, timeout=120)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            body = answer.read()
        self.send_response(answer.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def proxy_for(second):
    """Serve an HTTP proxy for apt inside the second engine, which has no network and so can pull no base image."""
    with ThreadingHTTPServer(None, Forward, bind_and_activate=False) as server, Scope() as scope:
        server.socket.close()
        server.socket = second.listen()
        scope.start(server.serve_forever)
        try:
            yield f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_the_default_image_is_built_with_consent(astra, bundle, image, second_engine):
    if not shutil.which("mmdebstrap"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This needs mmdebstrap.")
    astra.commit({"test_sum.py": "def test_sum():\n    assert 1 + 1 == 3\n"})
    assert astra("record", "--", "git status --short; pytest -q").code == 1
    exported(astra, bundle)
    second = second_engine()
    astra.COMMAND, astra.patience = (*second.enter, *astra.COMMAND), 1200
    astra.env |= {"DOCKER_HOST": second.host, "ASTRA_HOME": str(bundle.with_name("other-home"))}

    refused = astra("replay", bundle)
    assert (refused.code, "Pass --pull to build" in refused.err, second.api.images()) == (2, True, [])

    with proxy_for(second) as proxy:
        astra.env |= {"http_proxy": proxy}
        report = replayed(astra, bundle, "--pull")
    assert verdicts(report) == [(1, "action", "same")], report
    [note] = report["environment"]
    assert f"is {image} ({second.api.inspect_image(image)['Id'][7:19]})" in note
    assert replayed(astra, bundle)["same"]
