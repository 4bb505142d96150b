"""Of an option that is given twice the parser keeps the last value, and the user believes that both counted."""

from typing import Any

from reconciler.errors import UsageError


def refuse_repeats(command: Any, arguments: list[str]) -> None:
    """Follows the arguments down to the subcommand. Other mistakes are left for the parser to report."""
    options = {name: each for each in command.params for name in (*each.opts, *each.secondary_opts) if name[0] == "-"}
    seen = set()
    words = iter(arguments)
    for word in words:
        name, equals, _ = word.partition("=")
        if subcommand := getattr(command, "commands", {}).get(word):
            refuse_repeats(subcommand, list(words))
        elif option := options.get(name):
            if option.name in seen and not option.multiple and (option.secondary_opts or not option.is_flag):
                raise UsageError(f"{option.opts[0]} was given more than once, and takes one value: nothing was done")
            seen.add(option.name)
            if not (option.is_flag or equals):
                next(words, None)
