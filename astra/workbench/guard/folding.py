"""The form in which rules compare names, so that no other spelling that a host accepts gets past a rule."""

from unicodedata import normalize

_IGNORED_BY_HFS = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])
"""These invisible joiners and direction marks are the ones that git skips when it checks a name for HFS+."""


def fold(name: str) -> str:
    """Return a name or a path without the differences that some filesystem ignores.

    Those are letter case, Unicode form, the code points that HFS+ skips, and the dots and spaces that Windows drops
    from the end of each component. A component of nothing but dots and spaces, such as `..`, keeps them.
    The result is for comparing only: it may name another file, or none, so never open it.
    """
    if name.isascii():
        name = name.lower()
    else:
        # Decomposing comes first, because case folding turns one combining mark into a letter, which fixes its place.
        name = normalize("NFC", normalize("NFD", name.translate(_IGNORED_BY_HFS)).casefold())
    if name[-1:] in ". " or "./" in name or " /" in name:
        return "/".join([part.rstrip(". ") or part for part in name.split("/")])
    return name
