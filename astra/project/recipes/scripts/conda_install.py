"""Runs in the sandbox, with the arguments PREFIX SPEC..., and installs those packages from conda-forge.

rattler checks each against the channel's SHA-256. The last line of output is the version of the first package.
"""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, specs: list[str]) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=system, channel_relations="disabled")
    # Rust depends on a second C toolchain, but the image's own is the one that finds the image's libraries.
    if specs[0].startswith("rust"):
        records = [record for record in records if record.name.normalized.startswith(("rust", "libzlib"))]
    if unhashed := [record.file_name for record in records if not record.sha256]:
        raise ValueError(f"The channel has no SHA-256 for {unhashed[0]}.")
    await rattler.install(records, prefix, show_progress=False)
    wanted = rattler.MatchSpec(specs[0])
    sys.stdout.write(f"{next(record.version for record in records if wanted.matches(record))}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], sys.argv[2:]))
    except Exception as error:
        sys.exit(str(error))
    os._exit(0)  # rattler's threads can crash the interpreter as it shuts down.
