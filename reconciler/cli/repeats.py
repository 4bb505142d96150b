"""Of an option that is given twice the parser keeps the last value, and the user believes that both counted."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption

from reconciler.errors import UsageError


def refuse_repeats(command: Any, arguments: list[str]) -> None:
    """Follows the arguments down to the subcommand. Other mistakes are left for the real parse to report."""
    context = command.context_class(command, resilient_parsing=True)
    _, rest, seen = command.make_parser(context).parse_args(list(arguments))
    for option, times in Counter(seen).items():
        if times > 1 and isinstance(option, TyperOption):
            plain_flag = option.is_flag and not option.secondary_opts
            if not (plain_flag or option.multiple or option.count):
                raise UsageError(f"{option.opts[0]} was given more than once, and takes one value: nothing was done")
    if isinstance(command, TyperGroup) and rest and rest[0] in command.commands:
        refuse_repeats(command.commands[rest[0]], rest[1:])
