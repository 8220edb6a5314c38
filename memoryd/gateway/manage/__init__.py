"""The mode `manage`: injecting memory, and keeping a session within the model's window."""

from memoryd.gateway.manage.manager import Manager

__all__ = ["Manager"]
