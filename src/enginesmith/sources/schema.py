"""The whole schema of a recipe. `python -m enginesmith.sources.schema` prints it as JSON Schema, for editors."""

import json
from typing import Any, Self

from pydantic import create_model, model_validator

from enginesmith import sources
from enginesmith.recipe import schema
from enginesmith.recipe.fields import Section


class OneKind(Section):
    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in sources.KINDS) != 1:
            raise ValueError(f"needs exactly one of {', '.join(f'`{kind}`' for kind in sources.KINDS)}")
        return self


SECTIONS: dict[str, Any] = {each.kind: (each.schema() | None, None) for each in sources.every_kind()}
Source = create_model(
    "Source", __base__=OneKind, __doc__="The trained model, in exactly one of these forms.", **SECTIONS
)
Recipe = create_model("Recipe", __base__=schema.Recipe, __doc__=schema.Recipe.__doc__, source=(Source, ...))


def json_schema() -> str:
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Recipe.model_json_schema()}
    return json.dumps(document, indent=2) + "\n"


if __name__ == "__main__":
    print(json_schema(), end="")
