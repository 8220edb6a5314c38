"""Figures beside their targets."""

import sys
from collections.abc import Iterable
from typing import Literal, NamedTuple, NoReturn


class Target(NamedTuple):
    name: str
    figure: float
    bound: Literal["at most", "at least"]
    limit: float

    @property
    def met(self) -> bool:
        return self.figure <= self.limit if self.bound == "at most" else self.figure >= self.limit


def conclude(targets: Iterable[Target]) -> NoReturn:
    """Print them all, and exit 1 if any is missed."""
    targets = list(targets)
    for target in targets:
        name, figure, bound, limit = target
        print(f"{'met  ' if target.met else 'SHORT'} {name}: {figure:.4g} ({bound} {limit:g})")
    sys.exit(not all(target.met for target in targets))
