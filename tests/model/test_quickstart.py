"""The commands of docs/quickstart.md, as a reader types them."""

import os
import re
import shlex
import subprocess

from reconciler.sandbox.postgres import find_programs
from tests.support.docs import ROOT, snippets
from tests.support.process import COMMAND, environment

PAGE = "docs/quickstart.md"


async def test_the_quickstart_leads_to_a_first_cleanup(application, tmp_path):
    # The first block installs the product, which the packaging tests cover.
    _install, *blocks = snippets(PAGE, "sh")
    script, urls = re.subn(r"postgresql://\S+", shlex.quote(application.app_dsn), "".join(blocks))
    assert urls == 1
    done = subprocess.run(
        ["bash", "-ec", f'reconciler() {{ {shlex.join(COMMAND)} "$@"; }}\n{script}'],
        env=environment({"PATH": f"{find_programs()}:{os.environ['PATH']}", "PYTHONPATH": ROOT, "HOME": tmp_path}),
        capture_output=True,
        text=True,
        timeout=150,
    )
    print(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert [shown for shown in snippets(PAGE, "text") if shown not in done.stdout] == []
    assert [path.name for path in tmp_path.glob("quickstart/uploads/*.pdf")] == ["shared.pdf"]
    assert await application.values("SELECT upload_id FROM chunk") == {3}
    assert await application.totals() == {"objects_deleted": 1, "objects_shared": 1, "rows_deleted": 2}
    assert re.search(r"^ *succeeded +1\b", done.stdout, re.MULTILINE)
