import pytest


@pytest.mark.parametrize("command", ["run --once", "status", "doctor", "migrate", "sweep", "pause", "uninstall --yes"])
async def test_the_other_hosts_event_types_are_wrong_usage(library_world, command):
    done = await library_world.cli(*command.split(), event_types="document.purge")
    assert done.code == 2 and "RECONCILER_EVENT_TYPES" in done.out + done.err
