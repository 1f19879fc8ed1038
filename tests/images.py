"""Images for the tests. None of them needs a registry."""

import io
import tarfile
import tempfile
from pathlib import Path

from testcontainers.core.container import DockerContainer

from astra.base.files import locked


def once():
    """Test workers run side by side, and only one of them should build an image."""
    return locked(Path(tempfile.gettempdir()) / "astra-test-images.lock")


def tar_of(files, links=(), folders=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:

        def add(name, data=b"", **fields):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o1777 if name in ("tmp", "var/tmp") else 0o755
            for field, value in fields.items():
                setattr(entry, field, value)
            tar.addfile(entry, io.BytesIO(data))

        for name in folders:
            add(name, type=tarfile.DIRTYPE)
        for name, data in files.items():
            add(name, data)
        for name, target in dict(links).items():
            add(name, type=tarfile.SYMTYPE, linkname=target)
    return buffer.getvalue()


def busybox(engine, debian):
    """Nothing but BusyBox: no bash, no GNU tools and no /etc/passwd. `debian` names an image that can fetch it."""
    name = "astra-test:busybox"
    if not engine.image(name):
        with DockerContainer(debian, command="sleep 600", network_mode="host") as container:
            fetch = "apt-get -qq update && apt-get -qq download busybox-static && dpkg -x busybox*.deb /"
            code, output = container.exec(["sh", "-c", fetch])
            assert code == 0, output
            applets = set(container.exec("busybox --list").output.decode().split()) - {"busybox"}
            program = container.exec(["sh", "-c", "cat $(command -v busybox)"]).output
        links = {f"bin/{applet}": "busybox" for applet in applets}
        engine.api.import_image_from_data(
            tar_of({"bin/busybox": program}, links, ["bin", "etc", "tmp"]), *name.split(":")
        )
    return name


_POSTGRES_ENTRYPOINT = b"""#!/bin/sh -e
if [ "$(id -u)" = 0 ]; then
    chown -R postgres "$PGDATA" && chmod 700 "$PGDATA" && chmod 3775 /var/run/postgresql
    exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
fi
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH user=${POSTGRES_USER:-postgres}
if [ ! -s "$PGDATA/PG_VERSION" ]; then
    echo "${POSTGRES_PASSWORD:?}" >/tmp/password
    initdb --no-sync -U "$user" --pwfile /tmp/password --auth-host scram-sha-256 --auth-local trust
    pg_ctl -w -o "-c listen_addresses=" start
    [ "${POSTGRES_DB:-$user}" = postgres ] || createdb -U "$user" "${POSTGRES_DB:-$user}"
    pg_ctl -w stop
fi
exec "$@" -c 'listen_addresses=*'
"""


def postgres(engine, debian):
    """A PostgreSQL that starts as the official image documents: as root, and first with no TCP port."""
    name = "astra-test:postgres"
    recipe = f"""FROM {debian}
RUN apt-get -qq update && apt-get -qq install --no-install-recommends postgresql
COPY entrypoint /
ENV PGDATA=/var/lib/postgresql/data
VOLUME /var/lib/postgresql/data
EXPOSE 5432
ENTRYPOINT ["/entrypoint"]
CMD ["postgres"]
"""
    if not engine.image(name):
        context = io.BytesIO(tar_of({"Dockerfile": recipe.encode(), "entrypoint": _POSTGRES_ENTRYPOINT}))
        log = list(
            engine.patient_api.build(fileobj=context, custom_context=True, tag=name, network_mode="host", rm=True)
        )
        assert engine.image(name), log[-10:]
    return name
