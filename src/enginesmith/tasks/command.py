"""How a plain function becomes a task: its signature is its command line, and its docstring is its help."""

import argparse
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from enginesmith.base import urls
from enginesmith.base.errors import UsageError, suggest

Function = TypeVar("Function", bound=Callable[..., None])

# Parameters that mean the same in every task that has them.
COMMON_HELP = {
    "recipe": "a recipe's path, or the name of a shipped one",
    "weights": "a model file to use in place of the one that the recipe names",
    "runner": "where toolchains run: docker or local (default: docker if an engine answers)",
    "converter": "what writes the UFF: builtin or nvidia",
    "target": "where to build the engine; may be repeated",
    "out": "the folder for results (default: artifacts)",
    "json": "print the result as JSON",
}

# The parameters that take an address, or words for another program. Any other would take a URL for a path.
MAY_HOLD_URLS = {"url", "target", "command", "words"}


class Task(NamedTuple):
    name: str
    function: Callable[..., None]
    help: dict[str, str]

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").partition("\n")[0]

    def run(self, program: str, words: list[str]) -> None:
        parameters = inspect.signature(self.function).parameters.values()
        parser = _Parser(f"{program} {self.name}", description=inspect.getdoc(self.function), allow_abbrev=False)
        for parameter in parameters:
            _add_argument(parser, parameter, self.help.get(parameter.name, "").replace("%", "%%"))
        values = vars(parser.parse(words))
        _refuse_urls(values)
        positional = []
        for parameter in parameters:
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += values.pop(parameter.name)
            elif parameter.kind is not parameter.KEYWORD_ONLY:
                positional.append(values.pop(parameter.name))
        self.function(*positional, **values)


registry: dict[str, Task] = {}
reported: list[Any] = []  # by the running task; if it then fails, standard output gets no second result


def task(name: str | None = None, /, **help: str) -> Callable[[Function], Function]:
    """Register a task. Each keyword describes the parameter of that name.

    Positional parameters are arguments, and keyword-only ones are options. An option whose default is False is a
    switch, one whose default is () may be repeated, and one annotated int or float is parsed as such.
    """

    def register(function: Function) -> Function:
        chosen = name or dashed(function.__name__)
        registry[chosen] = Task(chosen, function, COMMON_HELP | help)
        return function

    return register


def report(result: Any, text: str, as_json: bool) -> None:
    """Print a task's result to standard output, for a program or for a person."""
    if as_json:
        import json

        text = json.dumps(result, indent=2, default=str)
    reported.append(result)
    print(text, flush=True)


def dashed(name: str) -> str:
    return name.rstrip("_").replace("_", "-")


def _refuse_urls(values: dict[str, Any]) -> None:
    for name in sorted(values.keys() - MAY_HOLD_URLS):
        for word in values[name] if isinstance(values[name], list) else [values[name]]:
            if isinstance(word, str) and (url := urls.within(word)):
                step = "Download the file and give its path, or put the address under `url` in a recipe."
                if name == "recipe" and "url" in values:
                    step = "Check the order of the arguments."
                raise UsageError(f"{urls.public(url)} is a URL, and {dashed(name).upper()} takes none. {step}")


class _Parser(argparse.ArgumentParser):
    def parse(self, words: list[str]) -> argparse.Namespace:
        options = list(self._option_string_actions)
        for word in words[: words.index("--")] if "--" in words else words:
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in options:
                hint = suggest(flag, options) or f" See `{self.prog} --help`."
                raise UsageError(f"`{self.prog}` has no option {flag}.{hint}")
        return self.parse_args(words)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _add_argument(parser: _Parser, parameter: inspect.Parameter, help: str) -> None:
    name, default = parameter.name, parameter.default
    annotated = {parameter.annotation, *getattr(parameter.annotation, "__args__", ())}
    settings: dict[str, Any] = {
        "help": help,
        "metavar": dashed(name).upper(),
        "type": int if int in annotated else float if float in annotated else str,
    }
    if parameter.kind is parameter.VAR_POSITIONAL:
        parser.add_argument(name, nargs="*", default=[], **settings)
    elif parameter.kind is not parameter.KEYWORD_ONLY:
        optional: dict[str, Any] = {} if default is parameter.empty else {"nargs": "?", "default": default}
        parser.add_argument(name, **optional, **settings)
    elif default is False:
        parser.add_argument(f"--{dashed(name)}", dest=name, action="store_true", help=help)
    elif default == ():
        parser.add_argument(f"--{dashed(name)}", dest=name, action="append", default=[], **settings)
    else:
        parser.add_argument(f"--{dashed(name)}", dest=name, default=default, **settings)
