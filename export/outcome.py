"""Defines what an export reports."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Exported:
    images: int = 0  # that are in the export
    copies: int = 0  # of those, how many pictures are scaled copies and not originals
    left_out: Counter[str] = field(default_factory=Counter)  # the number of images for each reason
    examples: dict[str, str] = field(default_factory=dict)  # one id or file for each reason

    def leave_out(self, reason: str, name: str) -> None:
        self.left_out[reason] += 1
        self.examples.setdefault(reason, name)
