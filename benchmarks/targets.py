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
    """Print each as it comes, and exit 1 if any is missed."""
    missed = False
    for target in targets:
        name, figure, bound, limit = target
        verdict = "met  " if target.met else "SHORT"
        print(f"{verdict} {name}: {figure:.4g} ({bound} {limit:g})", flush=True)
        missed |= not target.met
    sys.exit(missed)
