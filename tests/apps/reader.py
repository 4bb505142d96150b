"""Someone who has an installed wheel and an application's page, and nothing else."""

import json
import os
import shlex
import subprocess

from tests.apps.rig import run
from tests.support.docs import snippets
from tests.support.library import EVENTS
from tests.support.process import environment


class Reader:
    def __init__(self, rig, wheel, application):
        self.rig = rig
        self.page = f"docs/apps/{application}.md"
        self.model = rig.folder / "model.toml"
        self.settings = {"PYTHONPATH": None, "PATH": f"{wheel.parent}:{os.environ['PATH']}"}

    def shell(self, command):
        return run("sh", "-ec", command, cwd=self.rig.folder, env=environment(self.settings))

    def follow(self, *numbers):
        """Types these blocks of the page, with the test's own value for each setting. It starts no daemon."""
        blocks = snippets(self.page, "sh")
        for line in "".join(blocks[number] for number in numbers).splitlines():
            command, *words = shlex.split(line, comments=True)
            if command == "export":
                name = words[0].partition("=")[0].removeprefix("RECONCILER_").lower()
                self.settings[name] = self.rig.settings[name]
            else:
                self.shell(f"{line} --once" if words == ["run"] else line)

    def orphans(self):
        command = ["reconciler", "sweep", "--older-than", "0s", "--list"]
        done = subprocess.run(command, env=environment(self.settings), capture_output=True, text=True)
        assert done.returncode in (0, 1) and "Objects in the stores" in done.stderr, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def sweep(self):
        """Removes all that a sweep lists, unread."""
        (self.rig.folder / "orphans.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in self.orphans()))
        self.shell("reconciler sweep --older-than 0s --delete orphans.jsonl --none-borrowed; reconciler run --once")

    def assert_all_is_well(self):
        """No evidence is unanswered, no event is unfinished, and nothing has leaked."""
        self.shell("reconciler model check model.toml; reconciler verify; reconciler doctor")
        query = f"SELECT status, safe_reason_code FROM {EVENTS} WHERE status <> 'succeeded'"
        assert self.rig.db.execute(query).fetchall() == []
        assert self.orphans() == []
