"""Runs in the sandbox, on the image's Python, with arguments such as `numpy==1.24.4`.

For each whose wheels are all tied to a version of Python, it prints `wheels`, the pin, and those minor versions.
"""

import os
import platform
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

from pip._internal.models.index import PyPI


def describe(pin: str) -> str:
    name, version = pin.split("==")
    index = os.environ.get("PIP_INDEX_URL", PyPI.simple_url).rstrip("/")
    try:
        with urlopen(f"{index}/{re.sub('[-_.]+', '-', name).lower()}/", timeout=10) as answer:
            page = answer.read().decode(errors="replace")
    except (OSError, ValueError):
        return ""  # pip will say what is wrong.
    wheel = rf"-{re.escape(version)}(?:\.0)*(?:-\d\w*)?-([\w.]+)-(\w+)-(?:any|[\w.]*linux\w*_{platform.machine()})\.whl"
    tags = set(re.findall(wheel, page))
    if not tags or any(abi in ("none", "abi3") for _, abi in tags):
        return ""
    return " ".join(["wheels", pin, *sorted({python[3:] for python, _ in tags if python.startswith("cp3")})]) + "\n"


if __name__ == "__main__":
    sys.stdout.writelines(ThreadPoolExecutor(8).map(describe, sys.argv[1:]))
