"""What outlives a session: decisions, errors with their fixes, the user's rules and open work."""

from memoryd.text.findings.directives import preferences, rules
from memoryd.text.findings.lessons import Finding, lasting
from memoryd.text.findings.unfinished import completed, open_work

__all__ = ["Finding", "completed", "lasting", "open_work", "preferences", "rules"]
