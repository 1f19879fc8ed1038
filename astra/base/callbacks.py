"""The default for a callback that a caller has no use for."""


def discard(*_: object) -> None:
    """Take any arguments and do nothing."""
