import re

import pytest
import typer

from reconciler.cli.app import app
from reconciler.cli.common import NODEASE_PANEL
from reconciler.cli.repeats import refuse_repeats
from reconciler.errors import UsageError
from reconciler.hosts.registry import HOSTS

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


def test_a_models_user_meets_nodease_only_under_its_own_heading():
    texts, commands = [reason.remedy for reason in HOSTS["model"].terms.reasons], [ROOT]
    for command in commands:
        if command.rich_help_panel != NODEASE_PANEL:
            commands += getattr(command, "commands", {}).values()
            texts += [command.help, *(each.help for each in command.params if each.rich_help_panel != NODEASE_PANEL)]
    words = r"Nodease|document|KB|knowledge.base|gateway|manager|outbox|journal|--actor"
    assert [text for text in texts if re.search(words, text or "")] == []


def test_a_value_that_looks_like_an_option_is_no_repeat():
    refuse_repeats(ROOT, ["hold", "place", "--name", "--name"])


async def test_a_repeated_option_changes_nothing_and_a_list_may_repeat(world):
    kbs = ("--knowledge-base", world.kb, "--knowledge-base", await world.org.add_kb())
    done = await world.cli("hold", "place", "--organization", world.org.id, "--actor", world.org.manager, *kbs)
    assert (done.code, await world.count("audit_logs")) == (2, 0) and "--knowledge-base" in done.err
    assert (await world.cli("events", "list", "--status", "pending", "--status", "leased", "--ids", "--ids")).code == 0
