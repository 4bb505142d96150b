"""The main job, from installations that are not this checkout."""

import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest

from tests.support.docs import ROOT, page
from tests.support.process import environment, until
from tests.support.world import World

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def pip_install(venv, *what):
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", *what)


def from_wheel(venv, source):
    run("git", "clone", "--quiet", ROOT, source)
    run(sys.executable, "-m", "build", source)  # builds the sdist, and the wheel from that
    (sdist,), (wheel,) = source.glob("dist/*.tar.gz"), source.glob("dist/*.whl")
    sql = {path.relative_to(source).as_posix() for path in source.glob("sql/**/*") if path.is_file()}
    with tarfile.open(sdist) as sources, zipfile.ZipFile(wheel) as built:
        for names in (sources.getnames(), built.namelist()):
            assert sql and sql <= {name.partition("/")[2] for name in names}
    pip_install(venv, wheel)


def from_git(venv, _source):
    pip_install(venv, f"reconciler[celery,sqlalchemy] @ git+file://localhost{ROOT}")


def from_dockerfile(venv, source):
    stage = page("Dockerfile").replace("\\\n", "").split("FROM ")[1]
    source.mkdir()
    for files in re.findall(r"^COPY (.*) \S+$", stage, re.MULTILINE):
        for name in files.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    (steps,) = re.findall(r"^RUN (.*)$", stage, re.MULTILINE)
    run("sh", "-c", steps.replace("/opt/venv", str(venv)).replace("python -m", f"{sys.executable} -m"), cwd=source)
    assert not (venv / "bin/pip").exists()
    # Nobody can add an extra to an image that has no pip.
    run(venv / "bin/python", "-I", "-c", "import azure.identity.aio, reconciler.stores.azure.kind")


def with_the_lowest_versions(venv, _source):
    bounds = tomllib.loads(page("pyproject.toml"))["project"]["dependencies"]
    assert all(">=" in each for each in bounds)
    run(sys.executable, "-m", "venv", venv)
    lowest = (each.replace(">=", "==") for each in bounds)
    run(venv / "bin/pip", "install", "--quiet", f"reconciler @ git+file://localhost{ROOT}", *lowest)
    # A store's client is only loaded once that store is configured.
    run(venv / "bin/python", "-I", "-c", "import reconciler.stores.s3.bucket")


@pytest.mark.parametrize("install", [from_wheel, from_git, from_dockerfile, with_the_lowest_versions])
async def test_a_delete_end_to_end(empty_database, tmp_path, monkeypatch, install):
    install(tmp_path / "venv", tmp_path / "source")
    shutil.rmtree(tmp_path / "source", ignore_errors=True)
    monkeypatch.chdir(tmp_path)
    reconciler = tmp_path / "venv/bin/reconciler"
    run(reconciler, "migrate", "--with-host-schema", env=environment({"database_url": empty_database}))
    run(reconciler, "policy", "set", "--grace", "0s", env=environment({"database_url": empty_database}))
    async with World(empty_database, tmp_path / "uploads") as world:
        daemon = world.start((reconciler, "run"))
        await world.reaches(await world.deleted(file := world.file()), "succeeded")
        await until(lambda: daemon.answers("/readyz"))
        assert (await daemon.stop(), file.exists()) == (0, False)
        for command in ("verify", "doctor", "demo"):
            run(reconciler, command, env=environment(world.settings))
