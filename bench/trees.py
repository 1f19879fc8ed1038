"""Times recording, comparing and restoring folders: `python -m bench.trees [FILES ...]`."""

import multiprocessing
import os
import random
import resource
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from astra.base import text
from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.storage.trees.changes import between, reverse
from astra.storage.trees.copies import materialise
from astra.storage.trees.garbage import collect
from astra.storage.trees.objects import EMPTY
from astra.storage.trees.patch import patch
from astra.storage.trees.rules import DRAFT, Filter, TreeLimits
from astra.storage.trees.scanner import Scanner
from astra.storage.trees.store import Store
from astra.storage.trees.tar import read_tar, write_tar
from astra.storage.trees.writer import write
from bench import arguments


def show(label: str, value: str) -> None:
    print(f"  {label:<46}{value:>12}", flush=True)


def timed(label: str, work: Callable[[], object], runs: int = 1, prepare: Callable[[], object] = discard) -> None:
    times = []
    for _ in range(runs):
        prepare()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    show(label, f"{statistics.median(times) * 1000:,.1f} ms")


def populate(folder: Path, files: int) -> None:
    """Create files of about 2 kB, twenty to a folder, three levels down."""
    generator = random.Random(0)
    for number in range(files):
        parent = f"{folder}/p{number // 8000}/m{number // 400 % 20}/d{number // 20 % 20}"
        if number % 20 == 0:
            os.makedirs(parent)
        with open(f"{parent}/file{number}.py", "w") as file:
            file.write(generator.randbytes(generator.randrange(2000)).hex("\n", 30))


@contextmanager
def streaming() -> Iterator[None]:
    """Run a thread that holds the interpreter for 1 ms in every 10, as parsing and drawing a reply does."""
    done = threading.Event()

    def stream() -> None:
        while not done.wait(0.009):
            until = time.perf_counter() + 0.001
            while time.perf_counter() < until:
                pass

    thread = threading.Thread(target=stream)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure(files: int) -> None:
    print(f"{files:,} files")
    with tempfile.TemporaryDirectory() as name, Store(Path(name, "store")) as store:
        work = Path(name, "work")
        populate(work, files)
        time.sleep(0.2)
        trees, scanner = list[str](), Scanner(store, "bench", work, Filter())

        def record() -> None:
            scanner.refresh(Cancel())
            trees.append(scanner.record(EMPTY, Cancel()))

        def edit() -> None:
            with (work / "p0/m0/d0/file0.py").open("a") as file:
                file.write("edited\n")

        def undo() -> None:
            write(store, work, reverse(between(store, *trees[-2:])), f"{DRAFT}bench")

        timed("record, cold", record)
        timed("list every file", lambda: scanner.refresh(Cancel(), everything=True), 3)
        timed("record, unchanged", record, 5)
        used = store.usage()["bench"]
        timed("record, one file edited", record, 5, edit)
        show("stored for each edit", text.size((store.usage()["bench"] - used) / 5))
        with streaming():
            timed("record, one file edited, beside a busy thread", record, 5, edit)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        show("peak memory so far", text.size(peak if sys.platform == "darwin" else peak * 1024))
        timed("patch of one edit", lambda: list(patch(store, between(store, *trees[-2:]))), 3)
        timed("undo of one edit", undo)
        timed("materialise", lambda: materialise(store, trees[0], Path(name, "copy")))
        timed("to tar and back", lambda: read_tar(store, "bench", write_tar(store, trees[0]), TreeLimits()))
        timed("collect, keeping all", lambda: collect(store))
        store.release("bench")
        timed("collect, freeing all", lambda: collect(store))


def measure_store() -> None:
    print("store")
    with tempfile.TemporaryDirectory() as name, Store(Path(name)) as store:
        noise = os.urandom(1 << 20)
        pieces = (b"%04d%s" % (number, noise[4:]) for number in range(200))
        timed("put a 200 MB stream", lambda: store.put_stream("bench", pieces))
        for number in range(1000):
            store.put_stream(str(number), [b"%d" % number])
        timed("usage of 1,000 owners", store.usage, 5)


if __name__ == "__main__":
    for count in arguments.sizes(__doc__, 500, 20_000, 200_000):
        # Each size runs in a process of its own, so that its peak memory is measured separately.
        process = multiprocessing.Process(target=measure, args=[count])
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(1)
    measure_store()
