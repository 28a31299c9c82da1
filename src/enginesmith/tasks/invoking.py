"""The tasks as invoke sees them."""

import inspect
import sys
from typing import Any

import invoke
from invoke.parser import Parser

from enginesmith.tasks import all_tasks, main
from enginesmith.tasks.command import Task


def collection() -> invoke.Collection:
    """Every task, for `invoke --list`, for completion, and for use in another project's tasks.py."""
    return invoke.Collection(*map(_wrap, all_tasks().values()))


def take_command_line() -> None:
    """If invoke was asked for one of the tasks, run it and exit.

    Invoke's own parser takes `--help` for an argument, and on a bad call exits with 1, which means a faulty model.
    """
    if "invoke.main" not in sys.modules:  # this is not invoke's own command
        return
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)  # invoke turns it off, which slows every start
    given = sys.argv[1:]
    parsed = Parser(initial=invoke.Program().initial_context, ignore_unknown=True).parse_argv(given)
    options, words = parsed[0].args, parsed.unparsed
    if options.complete.value:
        return
    if isinstance(options.help.value, str):
        words = ["--help", options.help.value]
    elif words and "--" in given:
        words = [*words, *given[given.index("--") :]]
    if words:
        sys.exit(main(words, "invoke"))


def _wrap(task: Task) -> invoke.Task[Any]:
    def body(_: invoke.Context, /, *arguments: Any, **options: Any) -> None:
        task.function(*arguments, **options)

    parameters = [p for p in inspect.signature(task.function).parameters.values() if p.kind is not p.VAR_POSITIONAL]
    context = inspect.Parameter("_", inspect.Parameter.POSITIONAL_ONLY)
    body.__signature__ = inspect.Signature([context, *parameters])  # type: ignore[attr-defined]
    body.__doc__ = task.function.__doc__
    return invoke.Task(
        body,
        name=task.name,
        auto_shortflags=False,
        iterable=[p.name for p in parameters if p.default == ()],
        help={p.name: task.help.get(p.name, "") for p in parameters},
    )
