from contextlib import contextmanager

import psutil
import pytest

from reconciler.sandbox.postgres import free_port
from tests.apps.reader import Reader
from tests.apps.rig import CLEAN, Case, installed, stepped
from tests.support import servers
from tests.support.docs import ROOT

PREFIX = "mlflow/"
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # It would download a list of prices.
    "MLFLOW_MODEL_CATALOG_URI": "",
}


@contextmanager
def mlflow(rig, root):
    """Yields the steps of programs/mlflow_app.py, whose experiments have proxied addresses and direct ones."""
    port = free_port()
    variables = QUIET | ({"MLFLOW_S3_ENDPOINT_URL": rig.bucket.endpoint} if rig.bucket else {})
    server = [
        *(installed("mlflow", "mlflow"), "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"),
        *("--backend-store-uri", rig.dsn.replace(":", "+psycopg2:", 1), "--artifacts-destination", root),
    ]
    roots = f"{root}/direct" if rig.bucket else f"{root}/direct file://{root}/url"
    client = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}", "FOLDER": rig.folder, "ROOTS": roots}
    with servers.server(server, port, variables, cwd=rig.folder, seconds=400) as process:
        try:
            with stepped(
                installed("mlflow"), ROOT / "tests/apps/programs/mlflow_app.py", **variables, **client
            ) as step:
                yield step
        finally:
            # The server proper is a child of the command, and would outlive it.
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()


@pytest.mark.apps
@pytest.mark.timeout(1200)
def test_mlflow_leaks_nothing_and_loses_nothing_by_following_the_docs(rig, table, wheel):
    def file(address):
        name = address.removeprefix("mlflow-artifacts:/").removeprefix("file://").removeprefix(f"{root}/")
        return rig.in_bucket(PREFIX + name) if rig.bucket else rig.on_volume(name)

    def wait_out_the_grace_period():
        reader.model.write_text(reader.model.read_text().replace('"30d"', '"0s"'))
        reader.shell("reconciler migrate --model model.toml; reconciler run --once")

    root = f"s3://{rig.bucket.name}/{PREFIX[:-1]}" if rig.bucket else str(rig.uploads)
    rig.settings["s3_prefix"] = PREFIX
    reader = Reader(rig, wheel, "mlflow")
    with mlflow(rig, root) as step:
        cases = {}
        for title, goes, stays in step():
            case = cases.setdefault(title, Case(title, [], []))
            case.goes += map(file, goes)
            case.stays += map(file, stays)
        for case in cases.values():
            case.assert_whole()
        reader.follow(0, 2 if rig.bucket else 1)
        # The test's files are seconds old.
        reader.model.write_text(f'min_age = "0s"\n{reader.model.read_text()}')
        reader.follow(3)
        earlier = cases.pop("Earlier")
        assert len(reader.orphans()) == len(earlier.goes)
        drafted = rig.reconciler("model", "draft")

        # Only the tables' own grace period is left to keep what is then restored.
        reader.shell("reconciler policy set --grace 0s")
        step()
        table.measure("Alone", cases.values())
        reader.shell("reconciler run --once")
        cases["A run"].assert_whole()
        step()
        wait_out_the_grace_period()
        table.measure("With reconciler", cases.values())
        assert len(reader.orphans()) == len(earlier.goes)
        reader.sweep()
        assert earlier.outcome() == CLEAN

        registered = [part for title, case in cases.items() if "registered" in title for part in case.stays]
        afterwards = [Case("Afterwards, those three versions", registered, cases["A version whose run stays"].stays)]
        step()
        table.measure("Alone", afterwards)
        reader.shell("reconciler run --once; reconciler run --once")
        table.measure("With reconciler", afterwards)
    table.check("MLflow", "Alone", "With reconciler")
    reader.assert_all_is_well()
    # No sample can show that a runs:/ address means a folder, or that a trace's other tags could be taken for one.
    lines = reader.model.read_text().replace("|before:/traces/tr-}/traces/{request_id}/artifacts", "}").splitlines()
    rig.assert_drafted(drafted, "\n".join(line for line in lines if "after:runs" not in line))
