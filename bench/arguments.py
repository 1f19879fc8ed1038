"""Parses the command line of a benchmark that takes only a list of sizes or parts."""

import argparse
from collections.abc import Collection


def sizes(description: str | None, *usual: int) -> list[int]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("files", nargs="*", type=int, default=usual, help="how many files; by default %(default)s")
    return list(parser.parse_args().files)


def parts(description: str | None, known: Collection[str]) -> list[str]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", nargs="*", help=f"{', '.join(known)}; by default all")
    chosen = parser.parse_args().part
    # Before Python 3.12, `choices` would refuse an empty list.
    if unknown := [part for part in chosen if part not in known]:
        parser.error(f"There is no part {unknown[0]!r}. Choose from {', '.join(known)}.")
    return list(chosen or known)
