"""The tools that edit a file and show an image."""

from pydantic import Field

from astra.agent.tools.base import Action, Tool
from astra.sandbox.exec import helpers


class Edit(Tool):
    """Replace exact text in a file, or create a file. Nothing changes unless `old` occurs exactly once."""

    name = "edit"

    path: str = Field(min_length=1, description="Absolute, or relative to /workspace.")
    old: str = Field(description="The text to replace, with its whitespace. Empty to create a new file.")
    new: str
    replace_all: bool = Field(False, description="Replace every occurrence.")

    def action(self) -> Action:
        return Action(helpers.edit(self.path, self.old, self.new, replace_all=self.replace_all))


class ViewImage(Tool):
    """Look at a PNG, JPEG, GIF or WebP file in the sandbox."""

    name = "view_image"

    path: str = Field(min_length=1)

    def action(self) -> Action:
        return Action(helpers.view(self.path), approval="read")
