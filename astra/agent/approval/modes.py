"""The modes of a chat, which say how much the agent may do unasked. Three switches in the settings store the mode."""

from enum import StrEnum

from astra.settings import Settings


class Mode(StrEnum):
    """The members are in the order in which Shift+Tab goes through them."""

    ASK = "ask"
    EDITS = "edits"
    YOLO = "yolo"
    PLAN = "plan"

    @classmethod
    def of(cls, settings: Settings) -> "Mode":
        return cls.PLAN if settings.plan else cls.for_approval(settings)

    @classmethod
    def for_approval(cls, settings: Settings) -> "Mode":
        """Return the mode that decides on cards. `--plan` and `/plan` leave it in force, as in `astra -y --plan`."""
        return cls.YOLO if settings.yolo else cls.EDITS if settings.accept_edits else cls.ASK

    @property
    def switches(self) -> dict[str, bool]:
        """The settings that choose this mode and no other."""
        return {"accept_edits": self is Mode.EDITS, "yolo": self is Mode.YOLO, "plan": self is Mode.PLAN}

    @property
    def following(self) -> "Mode":
        modes = list(Mode)
        return modes[(modes.index(self) + 1) % len(modes)]

    @property
    def label(self) -> str:
        return "accept edits" if self is Mode.EDITS else self.value

    @property
    def summary(self) -> str:
        return _SUMMARIES[self]


_SUMMARIES = {
    Mode.ASK: "Edits and commands need your approval.",
    Mode.EDITS: "Files are edited without asking. Commands need your approval.",
    Mode.YOLO: "Commands run without asking. New hosts and system packages still need your approval.",
    Mode.PLAN: "No file is changed, and a request ends in a plan or a question.",
}
