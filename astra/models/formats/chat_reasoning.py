"""Collects the reasoning in a chat completion. The format has no place for it, so each service has made its own."""

from collections import defaultdict
from typing import Any

from astra.models.lenient_json import at, get

_PLAIN_FIELDS = ("reasoning_content", "reasoning")
_LIST_FIELDS = ("reasoning_details", "thinking_blocks")
FIELDS = _PLAIN_FIELDS + _LIST_FIELDS
"""The fields of a message that are stored and sent back under their own names."""
_TEXT_FIELD_BY_TYPE = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}


class ChatReasoning:
    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._blocks: dict[str, list[tuple[dict[str, Any], list[str]]]] = defaultdict(list)
        self._part_signature = ""
        self._extra_content: dict[str, Any] = {}
        self._is_in_thought = False

    def split_content(self, delta: dict[str, Any]) -> tuple[str, str]:
        """Return the reasoning in a piece's content, and the rest. Gemini puts its summaries there, with a flag."""
        content, is_flagged = get(str, delta, "content"), at(delta, "extra_content", "google", "thought")
        if not (is_flagged or (self._is_in_thought and "</thought>" in content)):
            return "", content
        thought, end, answer = content.partition("</thought>")
        self._is_in_thought = not end
        return thought.removeprefix("<thought>"), answer

    def read(self, delta: dict[str, Any]) -> str:
        """Keep the reasoning of one streamed piece, and return its text to be shown."""
        texts = {name: get(str, delta, name) for name in _PLAIN_FIELDS}
        # Mistral puts its thinking among the parts of the content.
        parts = [part for part in get(list, delta, "content") if at(part, "type") == "thinking"]
        texts["part"] = "".join(get(str, piece, "text") for part in parts for piece in get(list, part, "thinking"))
        self._part_signature = get(str, parts, -1, "signature") or self._part_signature
        for name, text in texts.items():
            self._texts[name].append(text)
        for name in _LIST_FIELDS:
            texts[name] = "".join(self._read_block(self._blocks[name], get(dict, p)) for p in get(list, delta, name))
        self._extra_content = _without_thought_flag(get(dict, delta, "extra_content")) or self._extra_content
        return next(filter(None, texts.values()), "")

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {name: [_joined(*block) for block in blocks] for name, blocks in self._blocks.items()}
        if not state:  # Otherwise the plain fields only repeat the text of the signed blocks.
            state = {name: "".join(self._texts[name]) for name in _PLAIN_FIELDS}
        if thought := "".join(self._texts["part"]):
            part = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
            state["thinking_part"] = part | ({"signature": self._part_signature} if self._part_signature else {})
        state["message_extra_content"] = self._extra_content
        return {name: value for name, value in state.items() if value}

    @staticmethod
    def _read_block(blocks: list[tuple[dict[str, Any], list[str]]], piece: dict[str, Any]) -> str:
        """Add a piece to the block that it continues, as a signed block is sent back whole. Return its new text."""
        text_field = _TEXT_FIELD_BY_TYPE.get(get(str, piece, "type"), "")
        last = blocks[-1][0] if blocks else {}
        is_same_block = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if not (text_field and is_same_block) or (last.get("signature") and piece.get(text_field)):
            blocks.append(({}, []))
        fields, texts = blocks[-1]
        fields |= {key: value for key, value in piece.items() if value not in (None, "")}
        text = get(str, piece, text_field)
        if piece.get("signature") and text == "".join(texts):  # Some gateways repeat it all with the signature.
            return ""
        texts.append(text)
        return text


def _without_thought_flag(extra: dict[str, Any]) -> dict[str, Any]:
    """Sent back, Gemini's flag would mark the whole answer as a thought."""
    google = {name: value for name, value in get(dict, extra, "google").items() if name != "thought"}
    return {name: value for name, value in (extra | {"google": google}).items() if value}


def _joined(fields: dict[str, Any], texts: list[str]) -> dict[str, Any]:
    text_field = _TEXT_FIELD_BY_TYPE.get(get(str, fields, "type"))
    return fields | {text_field: "".join(texts)} if text_field else fields
