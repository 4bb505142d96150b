"""A real kube-apiserver and etcd on loopback. There is no node, so nothing is scheduled."""

import json
import subprocess
import time
from contextlib import contextmanager

from reconciler.sandbox.postgres import free_port
from tests.support.servers import program, server


class Kubectl:
    def __init__(self, folder, port):
        self._command = [
            *(program("kubernetes", "kubectl"), f"--kubeconfig={folder}/none", f"--cache-dir={folder}/cache"),
            *(f"--server=https://127.0.0.1:{port}", "--token=test", f"--certificate-authority={folder}/apiserver.crt"),
        ]
        (folder / "none").touch()

    def run(self, *arguments, send=None):
        command = [*self._command, *map(str, arguments)]
        return subprocess.run(command, input=send and json.dumps(send), capture_output=True, text=True)

    def __call__(self, *arguments, send=None):
        done = self.run(*arguments, send=send)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, namespace, kind, name):
        return json.loads(self("get", kind, name, "-n", namespace, "-o", "json", "--ignore-not-found") or "null")

    def accept(self, group, version, kind):
        """Defines a custom resource with no schema, standing in for its operator's."""
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        name = f"{kind.lower()}s.{group}"
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        self("create", "-f", "-", send=head | {"metadata": {"name": name}, "spec": spec})
        self("wait", "--for=condition=established", f"crd/{name}")


@contextmanager
def api_server(folder):
    client, peer, port = free_port(), free_port(), free_port()
    etcd_url, peer_url = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    (folder / "tokens").write_text("test,admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
    etcd = [
        *(program("kubernetes", "etcd"), f"--listen-client-urls={etcd_url}", f"--advertise-client-urls={etcd_url}"),
        *(f"--listen-peer-urls={peer_url}", f"--initial-advertise-peer-urls={peer_url}"),
        f"--initial-cluster=default={peer_url}",
    ]
    api = [
        *(program("kubernetes", "kube-apiserver"), f"--etcd-servers={etcd_url}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--cert-dir=.", "--token-auth-file=tokens", "--service-account-issuer=https://127.0.0.1"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
    ]
    with server(etcd, client, cwd=folder), server(api, port, cwd=folder):
        kubectl = Kubectl(folder, port)
        deadline = time.monotonic() + 90
        while (ready := kubectl.run("get", "--raw=/readyz")).returncode:
            assert time.monotonic() < deadline, ready.stderr
            time.sleep(0.5)
        yield kubectl
