"""Turns become a work log: what was asked, decided, found, failed, fixed, changed and left open."""

from memoryd.distill.worklog.ledger import build_ledger, merge_ledgers
from memoryd.distill.worklog.log import as_text, distil, fold, importance, write_history

__all__ = [
    "as_text",
    "build_ledger",
    "distil",
    "fold",
    "importance",
    "merge_ledgers",
    "write_history",
]
