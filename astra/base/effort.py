"""How hard a model may be asked to think. Completion reads this too, so it lies apart from the slow settings."""

from typing import Literal

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
