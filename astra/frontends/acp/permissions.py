"""Turns a chat's cards and menus into permission requests, which are the only questions that every editor can ask."""

from dataclasses import dataclass
from typing import NamedTuple

from acp import schema

from astra.agent.approval.questions import Answer, Card, Menu
from astra.frontends.acp.markdown import code, inert
from astra.frontends.acp.tool_calls import Call, Content, ToolCalls, text, title

_MAX_ROWS = 20


class Choice(NamedTuple):
    label: str
    kind: schema.PermissionOptionKind
    answer: Answer | int | None


@dataclass
class Permission:
    call: Call
    """The call of the action that is asked about, or one that stands for the question itself."""
    content: list[Content]
    choices: dict[str, Choice]

    @property
    def request(self) -> schema.ToolCallUpdate:
        call = self.call
        return schema.ToolCallUpdate(
            tool_call_id=call.id,
            title=call.title,
            kind=call.kind,
            status="pending",
            locations=call.locations,
            content=self.content,
        )

    @property
    def options(self) -> list[schema.PermissionOption]:
        return [
            schema.PermissionOption(option_id=name, name=title(choice.label), kind=choice.kind)
            for name, choice in self.choices.items()
        ]


def permission_for(question: Card | Menu, calls: ToolCalls) -> Permission:
    return _for_menu(question) if isinstance(question, Menu) else _for_card(question, calls)


def _for_card(card: Card, calls: ToolCalls) -> Permission:
    """A command is shown exactly as it will run, with the sandbox's paths."""
    diffs: list[Content] = [diff for edit in card.edits if (diff := calls.diff(edit.path, edit.old, edit.new))]
    if diffs and len(diffs) == len(card.edits):
        content = diffs
    else:
        content = [text(code(card.body, "sh" if card.is_command else ""))] if card.body else []
    content += [text(inert(note)) for note in card.notes]
    content += [text(inert(f"Jev rates the risk {card.risk}."))] if card.risk else []
    offers = {
        "yes": Choice("Yes", "allow_once", Answer(True)),
        "always": Choice(card.always and f"Yes, {card.always}", "allow_always", Answer(True, always=True)),
        "save": Choice(card.save and f"Yes, {card.save}", "allow_always", Answer(True, save=True)),
        "no": Choice("No", "reject_once", Answer(False)),
    }
    call = calls.propose(card.body) if card.is_command else Call(title(card.title), results=content)
    question = [] if call.title == card.title else [text(inert(card.title))]
    return Permission(call, [*question, *content], {name: each for name, each in offers.items() if each.label})


def _for_menu(menu: Menu) -> Permission:
    rows = [f"{name}  {remark}".rstrip() for name, remark in menu.rows]
    choices = {str(position): Choice(row, "allow_once", position) for position, row in enumerate(rows[:_MAX_ROWS])}
    content = []
    if others := rows[_MAX_ROWS:]:
        content = [text("For one of these, give its name after the command:\n" + code("\n".join(others)))]
    call = Call(title(menu.title), results=content)
    return Permission(call, content, choices | {"no": Choice("None of these", "reject_once", None)})
