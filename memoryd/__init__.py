"""A lasting, exact memory for coding agents."""

# The hook starts with every prompt and pays for any import here, even that of `typing`.
TYPE_CHECKING = False

__all__ = ["Client", "ContextText", "Hit", "MemorydError", "Recalled", "Remembered"]

if TYPE_CHECKING:
    from memoryd.client.library import Client
    from memoryd.schemas.errors import MemorydError
    from memoryd.schemas.replies import ContextText, Hit, Recalled, Remembered
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'memoryd' has no attribute {name!r}")
        from importlib import import_module

        homes = {"Client": "client.library", "MemorydError": "schemas.errors"}
        return getattr(import_module(f"memoryd.{homes.get(name, 'schemas.replies')}"), name)
