"""Telling an example from an action. Under the text protocol, both are a fenced block of shell."""

import re

from astra.agent.parse.blocks import SHELL_TAGS, Block, outside_reasoning
from astra.agent.parse.pauses import sentences

_OWN_STEP = re.compile(
    r"\b(?:let me(?! know)|let['\u2019]s|(?:I|we)(?: will|['\u2019]ll| need to| should| want to| can now)"
    r"|I(?: am|['\u2019]m) (?:going to|now|\w+ing))\b",
    re.IGNORECASE,
)
_FOR_THE_READER = re.compile(
    r"\byourself\b|\b(?:on|in|from) your (?:own|machine|computer|side|terminal|shell|host)\b|^if you\b|\bfeel free\b"
    r"|\byou(?:['\u2019](?:ll|d)| (?:can|could|may|might|should|would|will|just|need|have to|want|run|use|get))\b"
    r"|^to (?:run|try|use|start|launch)\b|^to \w+ (?:it|this|them)\b[^,]*$"
    r"|^to .*, (?:just |simply )?(?:run|use|type|do)\b|\bhow to\b"
    r"|^(?:then |just |simply )?(?:run|start|try|use|call|launch|invoke|install|build|test) (?:it|this|them)\b"
    r"|^(?:then |just |simply )?(?:run|start|install|build) .*\b(?:with|using|via):?$"
    r"|\bfor (?:example|instance)\b|\be\.g\.|^(?:an? )?(?:example|usage|sample)\b|\busage:?$|\blike (?:this|so)\b"
    r"|\blooks? like\b|\b(?:output|prints|result|command)(?: is| was| would be)?:$|\bI (?:ran|used)(?: \w+)?:$",
    re.IGNORECASE,
)
_AFTERWORD = re.compile(
    r"(?:and |then )*(?:open|visit|go to|browse to|replace) |let me know|you(?:['\u2019]ll| should)"
)


def shows_only_examples(text: str) -> bool:
    """Say whether a reply has shell blocks, and offers them to its reader instead of asking for one to be run.

    Words can only hint at that. So a block is an action unless the words around it say otherwise.
    """
    parts = [part for part in outside_reasoning(text) if isinstance(part, Block) or part.strip()]
    found = False
    for at, block in enumerate(parts):
        if not (isinstance(block, Block) and block.tag in SHELL_TAGS):
            continue
        before, after = _sentence(parts[at - 1 : at], -1), _sentence(parts[at + 1 : at + 2], 0)
        if _OWN_STEP.search(before) or block.body.lstrip().startswith(("echo COMPLETE_TASK", "astra-")):
            return False
        is_quoted = block.body.lstrip().startswith("$ ") or (not block.tag and bool(before and after))
        found |= is_quoted or bool(_FOR_THE_READER.search(before) or _AFTERWORD.match(after.lower()))
    return found


def _sentence(neighbour: list[str | Block], which: int) -> str:
    line = "".join(part for part in neighbour if isinstance(part, str))
    return sentences(re.sub(r"^[\s#>-]*(?:\d+[.)] )?|\*", "", line))[which][-300:]
