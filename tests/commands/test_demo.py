import re

import psutil

from tests.support.docs import snippets
from tests.support.process import run_command


async def test_the_demo_tells_both_stories_and_leaves_nothing_running():
    done = await run_command("demo", database_url="postgresql://127.0.0.1:1/ignored", DEMO_UNDER_TEST="1")
    assert done.code == 0, done.err
    model, nodease = done.out.split("\n2. Nodease")
    assert snippets("README.md", "toml")[0] in model and snippets("README.md", "text")[0] in model
    assert re.search(r"--once +1 +100  shared.pdf$", model, re.MULTILINE)
    assert "policy set --grace 0s" in model and "policy set --grace 0s" in nodease
    assert "objects_deleted=1, objects_shared=1, rows_deleted=200" in model

    rows = re.findall(r"(\d+) +(\d+) +(\d+)  (\S+)$", nodease, re.MULTILINE)
    assert rows[1] == rows[3] == rows[4] == ("0", "3000", "3", "pending")
    assert rows[2] == ("3000", "3000", "3", "cancelled")
    assert rows[5][3] == "leased" and 0 < int(rows[5][1]) < 3000
    assert rows[6:] == [("0", "0", "0", "succeeded"), ("1000", "1000", "1", "-")]
    assert "chunks_deleted=3000, documents_deleted=3, objects_deleted=3" in done.out
    environments = (process.info["environ"] or {} for process in psutil.process_iter(["environ"]))
    assert not any("DEMO_UNDER_TEST" in environment for environment in environments)
