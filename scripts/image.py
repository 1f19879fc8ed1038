"""Build the default sandbox image, installing what that takes where no image can be pulled."""

import os
import shutil
import subprocess
import sys

from astra.errors import AstraError
from astra.frontends.console.progress import Progress
from astra.sandbox.engine import images
from astra.sandbox.engine.client import Engine


def main() -> None:
    progress = Progress()
    try:
        images.ensure(Engine(), None, progress)
    except images.NoBaseError:
        if not shutil.which("apt-get"):
            raise
        progress.stop_spinner()
        print("No image can be pulled, so installing mmdebstrap to make the base.", file=sys.stderr)
        apt = [*(["sudo"] if os.getuid() else []), "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", "mmdebstrap", "debian-archive-keyring"], check=True)
        images.ensure(Engine(), None, progress)
    finally:
        progress.stop_spinner()


if __name__ == "__main__":
    try:
        main()
    except (AstraError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
