"""Loading a recipe with the schema of every kind of source."""

from pathlib import Path

from enginesmith import sources
from enginesmith.base.errors import UsageError, suggest
from enginesmith.recipe import loading
from enginesmith.recipe.settings import Recipe, RecipeSettings
from enginesmith.sources.base import Converter
from enginesmith.store.cache import Store

CONVERTERS = ("builtin", "nvidia")


def load(store: Store, name: str) -> Recipe:
    """`name` is a path or a shipped recipe's name."""
    suffix = Path(name).suffix.lower()
    if suffix not in ("", ".yaml", ".yml") and suffix in sources.suffixes():
        raise UsageError(f"{name} is a model, not a recipe. Run `enginesmith init` on it, or `enginesmith convert`.")
    return loading.load(store, name, read)


def read(path: Path) -> tuple[RecipeSettings, dict[str, dict[str, str]]]:
    from enginesmith.recipe import schema
    from enginesmith.sources.schema import Recipe

    return schema.read(path, Recipe)


def converter(settings: RecipeSettings, asked: str | None) -> Converter:
    """The command line's choice comes before the recipe's."""
    written = settings.get("converter", "builtin")
    own = Converter(written) if isinstance(written, str) else Converter(*next(iter(written.items())))
    if asked is None or asked.lower() == own.name:
        return own
    if asked.lower() not in CONVERTERS:
        raise UsageError(f"There is no converter {asked!r}.{suggest(asked, CONVERTERS) or ' Use builtin or nvidia.'}")
    if "config" in own.settings:
        raise UsageError("Only NVIDIA's converter can run the recipe's config.py. Leave out --converter.")
    return Converter(asked.lower())
