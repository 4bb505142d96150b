"""Real servers on loopback: in containers where a Docker engine answers, else from conda-forge."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from reconciler.sandbox.postgres import Postgres, free_port

ON_SEAWEEDFS = os.environ.get("TEST_S3") == "seaweedfs"
ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-key"
_MINIO = {
    "MINIO_ROOT_USER": ACCESS_KEY,
    "MINIO_ROOT_PASSWORD": SECRET_KEY,
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
}


def isolate_environment():
    """No setting, credential or proxy of the developer's reaches a test, and nothing leaves loopback."""
    for name in list(os.environ):
        if name.upper().startswith(("RECONCILER_", "AWS_", "AZURE_", "PG")) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID=ACCESS_KEY,
        AWS_SECRET_ACCESS_KEY=SECRET_KEY,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_ENDPOINT_URL="http://127.0.0.1:1",
        # Azure's usual chain would go on to ask a metadata address.
        AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",
    )


def program(package, name, optional=False):
    """A program that the Makefile installed, or else one on PATH."""
    installed = Path(os.environ.get("TEST_PROGRAMS", "/nonexistent"), package, "bin", name)
    found = str(installed) if installed.exists() else shutil.which(name)
    if not found:
        (pytest.skip if optional else pytest.fail)(f"{name} is not installed, or the tests were not run through make")
    return found


def python_of(environment):
    """The interpreter of an environment that the Makefile installed."""
    python = Path(os.environ.get("TEST_PROGRAMS", "/nonexistent"), environment, "bin", "python")
    if not python.exists():
        pytest.fail(f"{environment} is not installed, or the tests were not run through make")
    return str(python)


def docker_answers():
    if not shutil.which("docker") or os.environ.get("TEST_CONTAINERS") == "no":
        return False
    return subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def server(command, port, env=None, cwd=None, seconds=90):
    """Runs a program until the block ends, having waited for it to listen."""
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, env=os.environ | (env or {}), cwd=cwd, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + seconds
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{output.read()[-3000:].decode()}")
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


@contextmanager
def postgres_url():
    """Yields a superuser's URL, without the database."""
    if docker_answers():
        from testcontainers.postgres import PostgresContainer

        image = f"pgvector/pgvector:pg{os.environ.get('TEST_POSTGRES', '15')}"
        with PostgresContainer(image, username="postgres", driver=None) as container:
            yield container.get_connection_url().rpartition("/")[0]
    else:
        with Postgres({"max_connections": 200}) as postgres:
            yield postgres.url().rpartition("/")[0]


@contextmanager
def minio_url():
    if docker_answers():
        from testcontainers.core.container import DockerContainer

        image = "minio/minio:RELEASE.2025-01-20T14-49-07Z"
        with DockerContainer(image, command="server /data", env=_MINIO, ports=[9000]) as container:
            yield f"http://{container.get_container_host_ip()}:{container.get_exposed_port(9000)}"
    else:
        with tempfile.TemporaryDirectory() as folder, local_minio(folder) as url:
            yield url


@contextmanager
def local_minio(folder):
    port = free_port()
    address = f"127.0.0.1:{port}"
    command = [program("minio", "minio"), "server", "--quiet", "--address", address, "--certs-dir", "certs", "data"]
    with server(command, port, _MINIO, cwd=folder):
        yield f"http://{address}"


@contextmanager
def seaweedfs_url():
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List", "Tagging"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(program("seaweedfs", "weed"), "server", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-dir=."),
            *("-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=8", "-volume.max=5000"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        with server(command, ports["s3.port"], cwd=folder):
            yield f"http://127.0.0.1:{ports['s3.port']}"
