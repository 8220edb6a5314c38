"""The base of requests and replies. It puts off all that it can, as a command uses only two."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: Any, handler: GetJsonSchemaHandler, /
    ) -> dict[str, Any]:
        """Describe each field by its docstring.

        Pydantic's `use_attribute_docstrings` would parse the source at every import.
        """
        schema = handler(core_schema)
        fields = handler.resolve_ref_schema(schema).get("properties", {})
        for base in cls.__mro__[: cls.__mro__.index(Model)]:
            for name, text in field_docstrings(base).items():
                fields.get(name, {}).setdefault("description", text)
        return schema


def field_docstrings(model: type) -> dict[str, str]:
    try:
        source = inspect.cleandoc("\n" + inspect.getsource(model))
    except OSError:  # It is installed without its source.
        return {}
    found = {}
    for pair in pairwise(ast.iter_child_nodes(ast.parse(source).body[0])):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
