"""How a plain function becomes a task: its signature is its command line, and its docstring is its help."""

import argparse
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, cast

from enginesmith.base.errors import EnginesmithError, UsageError, suggest

# Parameters that mean the same in every task that has them.
COMMON_HELP = {
    "recipe": "a recipe's path, or the name of a shipped one",
    "weights": "a model file to use in place of the one that the recipe names",
    "runner": "where toolchains run: docker or local (default: docker if an engine answers)",
    "converter": "what writes the UFF: builtin or nvidia",
    "flag": "a value for one of the model's own switches, as is_training=false; may be repeated",
    "target": "where to build the engine; may be repeated",
    "out": "the folder for results (default: artifacts)",
    "json": "print the result as JSON",
}


class Task(NamedTuple):
    name: str
    function: Callable[..., None]
    help: dict[str, str]

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").partition("\n")[0]

    def run(self, program: str, words: list[str]) -> None:
        parameters = inspect.signature(self.function).parameters.values()
        parser = _Parser(
            f"{program} {self.name}", description=inspect.getdoc(self.function), allow_abbrev=False, add_help=False
        )
        # Unlike the parser itself, a group adds an argument without loading the help formatter, which is slow.
        arguments, options = map(parser.add_argument_group, ("arguments", "options"))
        options.add_argument("-h", "--help", action="help", help="show this help")
        for parameter in parameters:
            group = options if parameter.kind is parameter.KEYWORD_ONLY else arguments
            _add_argument(group, parameter, self.help.get(parameter.name, "").replace("%", "%%"))
        values = vars(parser.parse(words))
        positional = []
        for parameter in parameters:
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += values.pop(parameter.name)
            elif parameter.kind is not parameter.KEYWORD_ONLY:
                positional.append(values.pop(parameter.name))
        self.function(*positional, **values)


registry: dict[str, Task] = {}
reported: list[Any] = []  # by the running task; if it then fails, standard output gets no second result


def task[Function: Callable[..., None]](name: str | None = None, /, **help: str) -> Callable[[Function], Function]:
    """Register a task. Each keyword describes the parameter of that name.

    Positional parameters are arguments, and keyword-only ones are options. An option whose default is False is a
    switch, one whose default is () may be repeated, and one annotated int or float is parsed as such.
    """

    def register(function: Function) -> Function:
        chosen = name or dashed(function.__name__)
        registry[chosen] = Task(chosen, function, COMMON_HELP | help)
        return function

    return register


def show[Record](call: Callable[[], Record], describe: Callable[[Record], Iterable[str]], as_json: bool) -> Record:
    """Print the record that a function of the API gives, also if it comes with an error."""
    try:
        result = call()
    except EnginesmithError as error:
        if error.result is not None:
            _print(cast(Record, error.result), describe, as_json)
        raise
    _print(result, describe, as_json)
    return result


def _print[Record](result: Record, describe: Callable[[Record], Iterable[str]], as_json: bool) -> None:
    if as_json:
        import json

        lines = [json.dumps(result, indent=2, default=str)]
    else:
        lines = list(describe(result))
    reported.append(result)
    if lines:
        print(*lines, sep="\n", flush=True)


def pairs(option: str, words: Sequence[str], example: str) -> dict[str, str]:
    """From the NAME=VALUE that follows each use of an option."""
    found: dict[str, str] = {}
    for word in words:
        name, _, value = (part.strip() for part in word.rpartition("="))
        if not name:
            raise UsageError(f"--{option} {word} names no {option}. Write it as NAME={example}.")
        if name in found:
            raise UsageError(f"--{option} gives {name} twice. Keep one.")
        found[name] = value
    return found


def dashed(name: str) -> str:
    return name.rstrip("_").replace("_", "-")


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


def _add_argument(group: Any, parameter: inspect.Parameter, help: str) -> None:
    name, default = parameter.name, parameter.default
    annotated = {parameter.annotation, *getattr(parameter.annotation, "__args__", ())}
    settings: dict[str, Any] = {
        "help": help,
        "metavar": dashed(name).upper(),
        "type": int if int in annotated else float if float in annotated else str,
    }
    if parameter.kind is parameter.VAR_POSITIONAL:
        group.add_argument(name, nargs="*", default=[], **settings)
    elif parameter.kind is not parameter.KEYWORD_ONLY:
        optional: dict[str, Any] = {} if default is parameter.empty else {"nargs": "?", "default": default}
        group.add_argument(name, **optional, **settings)
    elif default is False:
        group.add_argument(f"--{dashed(name)}", dest=name, action="store_true", help=help)
    elif default == ():
        group.add_argument(f"--{dashed(name)}", dest=name, action="append", default=[], **settings)
    else:
        group.add_argument(f"--{dashed(name)}", dest=name, default=default, **settings)
