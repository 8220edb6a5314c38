"""What outlives a session: decisions, errors with their fixes, the user's rules and open work."""

from memoryd.distill.extractors.directives import preferences, rules
from memoryd.distill.extractors.lessons import Finding, lasting
from memoryd.distill.extractors.unfinished import completed, open_work

__all__ = ["Finding", "completed", "lasting", "open_work", "preferences", "rules"]
