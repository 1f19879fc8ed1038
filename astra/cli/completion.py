"""`astra completion`, which prints the script that a shell needs to complete astra's commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from astra.cli.common import show


def completion(shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="bash|zsh|fish")]) -> None:
    """Print a shell's script for tab completion. For bash: eval "$(astra completion bash)"."""
    show((Path(__file__).parent / "shells" / f"astra.{shell}").read_text().rstrip())
