import json
import shlex
import subprocess
import tomllib

import pytest

from tests.apps.open_webui import PREFIX, open_webui
from tests.apps.open_webui_deletes import CASES, chat, delete
from tests.apps.rig import CLEAN, Case, run
from tests.support import backups
from tests.support.docs import ROOT, page, snippets
from tests.support.installation import Installation
from tests.support.library import EVENTS
from tests.support.process import COMMAND, Daemon, environment, until


def documented_settings(rig):
    """The names are those in the docs, and the values are this test's."""
    values = rig.settings | {"s3_prefix": PREFIX}
    exports = snippets("docs/apps/open-webui.md", "sh")[: 2 if rig.bucket else 1]
    words = shlex.split("".join(exports), comments=True)
    names = [word.partition("=")[0].removeprefix("RECONCILER_").lower() for word in words if word != "export"]
    return {name: values[name] for name in names} | {"PYTHONPATH": None}


@pytest.mark.apps
@pytest.mark.timeout(1200)
async def test_open_webui_is_cleaned_up_by_following_the_docs(rig, table, wheel, monkeypatch):
    settings = documented_settings(rig)
    *steps, last = (
        shlex.split(line, comments=True)[1:] for line in snippets("docs/apps/open-webui.md", "sh")[2].splitlines()
    )
    (rig.folder / "open-webui.toml").write_text(run(wheel, "model", "example", "open-webui"))
    monkeypatch.chdir(rig.folder)

    def reconciler(*arguments):
        run(wheel, *arguments, env=environment(settings))

    with open_webui(rig) as admin:
        never_attached = admin.parts(admin.upload())
        for step in steps:
            reconciler(*step)

        reconciler("policy", "set", "--grace", "0s")

        scripts = [case(admin) for case in CASES]
        while cases := delete(scripts):
            table.measure("Alone", cases)
            reconciler("run", "--once")
            table.measure("With reconciler", cases)
        table.check("Open WebUI", "Alone", "With reconciler")

        daemon = Daemon(settings, (wheel, *last))
        try:
            await until(lambda: daemon.answers("/readyz"))
            (case,) = delete([chat(admin)])
            await until(lambda: case.outcome() == CLEAN)
            assert await daemon.stop() == 0
        finally:
            daemon.close()
        assert all(part.exists() for part in never_attached)
    reconciler("verify")
    reconciler("doctor")


@pytest.mark.apps
@pytest.mark.timeout(1200)
async def test_the_example_needs_no_answer_on_a_used_open_webui_and_a_dump_of_it_removes_nothing(rig):
    with open_webui(rig) as admin:
        cases = [next(case(admin)) for case in CASES]
    drafted = rig.reconciler("model", "draft")
    for command in (("migrate", "--model", ROOT / "examples/open-webui.toml"), ("adopt-volume",), ("doctor",)):
        rig.reconciler(*command)
    files = [part for case in cases for part in case.goes + case.stays if part.kind == "file"]

    production = Installation(rig.dsn, rig.uploads, EVENTS)
    production.settings = rig.settings
    async with backups.staging(production) as staging:
        for command in (("migrate",), ("policy", "set", "--grace", "0s")):
            assert (await staging.cli(*command)).code == 0
        await staging.db.execute("DELETE FROM public.file")
        assert [(await staging.cli(*command)).code for command in (("run", "--once"), ("doctor",))] == [0, 1]
        assert await staging.events("safe_reason_code = 'store_not_ours'")
    assert files and all(part.exists() for part in files)
    # On a volume, the rule for the second copy names the same file as the first rule.
    rig.assert_drafted(drafted, page("examples/open-webui.toml").replace('|basename}", store = "local"', '}"'))


@pytest.mark.apps
@pytest.mark.timeout(1200)
def test_a_sweep_removes_what_open_webui_leaked_before_the_installation(rig):
    def sweep(*arguments):
        command = [*COMMAND, "sweep", "--older-than", "0s", *arguments]
        return subprocess.run(command, env=environment(rig.settings), capture_output=True, text=True)

    def leaks():
        return {case.title: outcome for case in cases if (outcome := case.outcome()) != CLEAN}

    with open_webui(rig) as admin:
        cases = delete([case(admin) for case in CASES])
        stray = admin.upload()
        admin.sql("DELETE FROM file WHERE id = %s RETURNING id", stray.id)
        cases.append(Case("A file's row, in SQL", admin.parts(stray)[1:], []))
        # The reader takes this one out of the list: an upload of the administrator's that was never attached.
        *_, unattached = (p.name for case in cases if case.title == "A user" for p in case.stays if p.kind == "row")
        rig.reconciler("migrate", "--model", ROOT / "examples/open-webui.toml")
        rig.reconciler("policy", "set", "--grace", "0s")
        rig.reconciler("run", "--once")
        assert len(leaks()) == 10

        # A deleted channel's messages mention their files until the first round has removed them.
        for _ in range(2):
            listed = sweep("--list")
            print(listed.stderr, listed.stdout)
            approved = rig.folder / "approved.jsonl"
            approved.write_text("".join(line for line in listed.stdout.splitlines(True) if unattached not in line))
            assert (listed.returncode, sweep("--delete", approved).returncode) == (1, 0)
            rig.reconciler("run", "--once")

        assert leaks() == {"One of a file's two links, in SQL": "Leaves vectors"}
        assert [json.loads(line)["where"] for line in sweep("--list").stdout.splitlines()] == [{"id": unattached}]
    rig.reconciler("verify")


def test_every_rule_that_deletes_a_file_of_open_webui_keeps_the_same_ones():
    tables = tomllib.loads(page("examples/open-webui.toml"))["tables"].values()
    first, *others = (rule for table in tables for rule in table["rows"] if rule["table"] == "file")
    assert [(rule["unless"], rule["unless_mentioned"]) for rule in others] == [
        (first["unless"], first["unless_mentioned"])
    ] * 3
