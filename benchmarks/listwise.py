"""Fitting the weights of a linear score, by a softmax over each question's candidates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_PENALTY = 2e-4
_STEPS = 40
_LONGEST_STEP = 2.0
# Chat has eight times the questions, and would otherwise decide everything.
_CHAT_SHARE = 0.7


@dataclass(frozen=True)
class Example:
    signals: Numbers
    """A row for each candidate."""
    right: NDArray[np.bool_]
    needs_all: bool
    """Whether every right candidate is wanted, as in chat, or any one will do."""


def fit(examples: list[Example]) -> Numbers:
    """Newton's method, with no weight below 0."""
    examples = [example for example in examples if example.right.any()]
    signals = np.vstack([example.signals for example in examples])
    right = np.concatenate([example.right for example in examples])
    sizes = np.array([len(example.right) for example in examples])
    starts = sizes.cumsum() - sizes
    chat = np.array([example.needs_all for example in examples])
    shares = np.where(chat, _CHAT_SHARE / chat.sum(), (1 - _CHAT_SHARE) / (~chat).sum())
    row_shares = shares.repeat(sizes)

    def normalised(values: Numbers) -> Numbers:
        return values / np.add.reduceat(values, starts).repeat(sizes)

    weights = np.zeros(signals.shape[1])
    for _ in range(_STEPS):
        chances = normalised(np.exp(signals @ weights))
        wanted = normalised(right * np.where(chat.repeat(sizes), 1, chances))
        slope = (row_shares * (chances - wanted)) @ signals + _PENALTY * weights
        weighted = signals * chances[:, None]
        means = np.add.reduceat(weighted, starts)
        curve = (weighted.T * row_shares) @ signals - (means.T * shares) @ means
        curve += _PENALTY * np.eye(len(weights))
        free = (weights > 0) | (slope < 0)
        step = np.linalg.solve(curve[np.ix_(free, free)], slope[free])
        longest = np.abs(step).max()
        weights[free] = np.maximum(weights[free] - step / max(longest / _LONGEST_STEP, 1), 0)
        if longest < 0.02:
            break
    return weights
