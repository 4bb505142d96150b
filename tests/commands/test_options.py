import pytest
import typer

from reconciler.cli.app import app
from reconciler.cli.repeats import refuse_repeats
from reconciler.errors import UsageError

ROOT = typer.main.get_command(app)


def options(command, path=()):
    yield from ((path, each) for each in command.params if each.param_type_name == "option")
    for name, child in getattr(command, "commands", {}).items():
        yield from options(child, (*path, name))


def test_no_option_of_any_command_loses_a_value():
    single = [(path, option.opts[0]) for path, option in options(ROOT) if not (option.is_flag or option.multiple)]
    assert (("hold", "place"), "--knowledge-base") in single
    for path, name in single:
        with pytest.raises(UsageError, match=f"^{name} was given more than once"):
            refuse_repeats(ROOT, [*path, name, "1", f"{name}=2"])


async def test_a_repeated_option_changes_nothing_and_a_list_may_repeat(world):
    kbs = ("--knowledge-base", world.kb, "--knowledge-base", await world.org.add_kb())
    done = await world.cli("hold", "place", "--organization", world.org.id, "--actor", world.org.manager, *kbs)
    assert (done.code, await world.count("audit_logs")) == (2, 0) and "--knowledge-base" in done.err
    assert (await world.cli("events", "list", "--status", "pending", "--status", "leased", "--ids", "--ids")).code == 0
