"""Runs a batch on two Ray nodes and kills one midway. Ray calls out when it starts, so this needs loopback alone.

Arguments: a short folder for Ray, the folder with the nodes' homes, the one with the user's files, the second
engine, and the image.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.frontends.batch.support import Model, script_of, steps_done

ADDRESS = "127.0.0.2:6379"  # Ray takes 127.0.0.1 for a request to look for another address.
scratch, homes, users, second_engine, image = sys.argv[1:]


def start_node(name, *options, **variables):
    """Start a Ray node that cannot see the user's files. Killing the returned process ends the whole node."""
    ray = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats", "--num-cpus=1"]
    ray += ["--node-ip-address=127.0.0.2", "--object-store-memory=100000000", *options]
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    hiding = ["sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', users]
    variables |= {"ASTRA_HOME": f"{homes}/{name}", "ASTRA_GATEWAY_API_KEY": f"key-of-{name}"}
    log = Path(homes, f"{name}.log")
    with log.open("wb") as output:
        node = subprocess.Popen(
            [*apart, *hiding, *ray], env=os.environ | variables, stdout=output, stderr=output, cwd="/"
        )
    while "Ray runtime started" not in log.read_text():
        assert node.poll() is None, log.read_text()
        time.sleep(0.2)
    return node


def kill_the_second_node(request):
    """Kill the node once it has a task half done.

    Until then the other node waits, so that it cannot take all the work.
    """
    if request.headers["authorization"].endswith("doomed") and steps_done(request):
        doomed.kill()
        killed.set()
        batch_ended.wait()  # The dying node must get no reply.
    elif steps_done(request):
        killed.wait(120)


subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
routes = Path("/proc/net/route").read_text().splitlines()[1:]
assert not routes, "This is not a network namespace with loopback alone."
assert "eth0" not in dict(socket.if_nameindex()).values()
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": scratch, "PYTHONUNBUFFERED": "1"}
os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
head = start_node("head", "--head", "--include-dashboard=false")
doomed, killed = start_node("doomed", f"--address={ADDRESS}", DOCKER_HOST=second_engine), threading.Event()
batch_ended = threading.Event()
with Model(kill_the_second_node, cost=0.01) as model:
    flags = [
        "--ray",
        ADDRESS,
        "-j",
        "4",
        "-m",
        "scripted",
        "--base-url",
        model.url,
        "--image",
        image,
        "--max-cost",
        "9",
    ]
    code = subprocess.run([sys.executable, "-m", "astra", "batch", f"{users}/tasks.jsonl", *flags]).returncode
    batch_ended.set()
calls = [(request.headers["authorization"].split("-")[-1], script_of(request)[0]) for request in model.requests]
Path(homes, "calls.json").write_text(json.dumps({"calls": calls, "seen": model.seen()}))
sys.exit(code)
