"""A request that comes with material to work on, such as a diff that was piped in."""

_OPENING = "\n\n<input>\n"


def with_input(request: str, material: str) -> str:
    """Put the material after the request, in a tag that it cannot close."""
    escaped = material.replace("</input>", r"<\/input>")
    return f"{request}{_OPENING}{escaped}\n</input>" if material else request


def without_input(request: str) -> str:
    """Return only the words that the user wrote."""
    return request.partition(_OPENING)[0]
