"""What `explain` returns."""

import textwrap
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, repr=False)
class Plan:
    """How a product would run. Its values may change in any release."""

    __module__ = "cgemm"

    device: str
    """"cpu", or a GPU such as "cuda:0"."""
    kernel: str
    """The kernel that would run, or "none" for an empty result."""
    candidates: tuple[str, ...]
    """The names that `kernel=` accepts for this product."""
    workspace_bytes: int
    """The memory that the call takes on that device, besides its result."""

    def __repr__(self) -> str:
        first = f"device={self.device!r}, kernel={self.kernel!r}, workspace_bytes={self.workspace_bytes:_}"
        lines = textwrap.wrap(f"candidates={self.candidates!r}", 90, break_on_hyphens=False)
        return f"Plan({first},\n     " + "\n                 ".join(lines) + ")"


def summarize(found: dict[str, Any]) -> Plan:
    """From all that the planner tells, as `_cgemm._plan` gives it."""
    names = tuple(name for name, _ in found["candidates"])
    return Plan(found["device"], found["kernel"], names, found["workspace_bytes"])
