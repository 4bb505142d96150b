import base64
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml

from reconciler.settings import Settings
from reconciler.store_settings import read_stores
from tests.support.docs import ROOT, snippets
from tests.support.kubernetes import api_server
from tests.support.process import COMMAND, Daemon, run_command, until
from tests.support.servers import program

pytestmark = pytest.mark.kubernetes

OVERLAYS = ROOT / "deploy/k8s/overlays"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        kubectl.accept("monitoring.coreos.com", "v1", "ServiceMonitor")
        kubectl.accept("monitoring.coreos.com", "v1", "PrometheusRule")
        kubectl.accept("keda.sh", "v1alpha1", "ScaledObject")
        yield kubectl


def install(kubectl, namespace, folder):
    """Applies an overlay where `restricted` is enforced. Returns the pods of the Job and of the Deployment."""
    kubectl("create", "namespace", namespace)
    kubectl(
        "label", "namespace", namespace, *(f"pod-security.kubernetes.io/{m}=restricted" for m in ("enforce", "warn"))
    )
    for account in ("default", "moduly"):
        kubectl("create", "serviceaccount", account, "-n", namespace)
    kubectl("apply", "-n", namespace, "-k", folder, "--validate=strict", "--warnings-as-errors")
    workloads = (("job", "reconciler-migrate"), ("deployment", "reconciler"))
    pods = [kubectl.get(namespace, *workload)["spec"]["template"]["spec"] for workload in workloads]
    for spec in pods:
        assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        # Enforcement applies to pods, and no controller is there to create them.
        create = ("create", "-n", namespace, "--dry-run=server", "-f", "-")
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}}
        kubectl(*create, send=pod | {"spec": spec})
        assert "PodSecurity" in kubectl.run(*create, send=pod | {"spec": spec | {"securityContext": {}}}).stderr
    return pods


def environment_of(kubectl, namespace, container):
    """What a kubelet would make of `envFrom` and `env`."""
    variables = {}
    for source in container.get("envFrom", ()):
        variables |= kubectl.get(namespace, "configmap", source["configMapRef"]["name"])["data"]
    for variable in container["env"]:
        if "value" in variable:
            variables[variable["name"]] = variable["value"]
            continue
        ((kind, reference),) = variable["valueFrom"].items()
        holder = kubectl.get(namespace, kind.removesuffix("KeyRef").lower(), reference["name"])
        if (value := (holder or {"data": {}})["data"].get(reference["key"])) is None:
            assert reference.get("optional"), reference
        else:
            variables[variable["name"]] = base64.b64decode(value).decode() if kind == "secretKeyRef" else value
    return variables


def render(overlay):
    """An overlay's objects by kind. This needs no server."""
    command = [program("kubernetes", "kubectl"), "kustomize", OVERLAYS / overlay]
    manifests = subprocess.run(command, capture_output=True, check=True).stdout
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(manifests)}


@pytest.mark.parametrize("overlay", ["s3", "nodease", "nodease-s3"])
def test_the_rendered_policy_and_proxy_settings_admit_the_pod_identity_agent(overlay):
    objects = render(overlay)
    allowed = {
        (peer["ipBlock"]["cidr"], port["port"], port.get("protocol", "TCP"))
        for rule in objects["NetworkPolicy"]["spec"]["egress"]
        for peer in rule.get("to", ())
        if "ipBlock" in peer
        for port in rule["ports"]
    }
    assert allowed == {("169.254.170.23/32", 80, "TCP"), ("fd00:ec2::23/128", 80, "TCP")}
    assert objects["ConfigMap"]["data"]["NO_PROXY"].split(",") == ["169.254.170.23", "[fd00:ec2::23]"]


@pytest.mark.parametrize("overlay", ["nodease", "nodease-s3"])
def test_the_rendered_daemon_has_its_own_login_and_no_other(overlay):
    (container,) = render(overlay)["Deployment"]["spec"]["template"]["spec"]["containers"]
    secrets = [variable.get("valueFrom", {}).get("secretKeyRef") for variable in container["env"]]
    assert list(filter(None, secrets)) == [{"name": "reconciler-worker", "key": "url", "optional": False}]


@pytest.mark.parametrize(
    "overlay", sorted(path.name for path in OVERLAYS.iterdir() if path.name not in ("mine", "model"))
)
async def test_an_overlay_is_admitted_and_its_pods_finish_a_delete(kubectl, world, bucket, overlay):
    job, deployment = install(kubectl, overlay, OVERLAYS / overlay)
    url = urlsplit(world.dsn)

    def create(*what, **data):
        kubectl("create", *what, "-n", overlay, *(f"--from-literal={key}={value}" for key, value in data.items()))

    if overlay.startswith("nodease"):
        place = {"DB_HOST": url.hostname, "DB_PORT": url.port, "DB_NAME": url.path[1:], "DB_USER": url.username}
        create("configmap", "moduly-config", **place, S3_BUCKET_NAME=bucket.name, AWS_REGION="us-east-1")
        create("secret", "generic", "moduly-secrets", DB_PASSWORD=url.password)
    create("secret", "generic", "reconciler-migrate", url=world.dsn)
    create("secret", "generic", "reconciler-worker", url=await world.login("worker"))

    await world.db.execute("UPDATE knowledge_lifecycle.schema_version SET ready_version = 0")
    (migrate,), (container,) = job["containers"], deployment["containers"]
    assert (await run_command(*migrate["args"], **environment_of(kubectl, overlay, migrate))).code == 0

    # Only what a cluster would provide is replaced: the mount, the way to S3, and the pod's own address.
    variables = environment_of(kubectl, overlay, container)
    assert variables["RECONCILER_HTTP_HOST"] == "0.0.0.0"
    assert [port["containerPort"] for port in container["ports"]] == [Settings().http_port]
    assert deployment["terminationGracePeriodSeconds"] >= Settings().shutdown_seconds + 10
    variables |= {"RECONCILER_HTTP_HOST": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    events = []
    if "RECONCILER_LOCAL_ROOT" in variables:
        assert variables["RECONCILER_LOCAL_ROOT"] == container["volumeMounts"][0]["mountPath"]
        variables["RECONCILER_LOCAL_ROOT"] = world.root
        events.append(await world.deleted(world.file()))
    if "RECONCILER_S3_BUCKET" in variables:
        variables |= {"RECONCILER_S3_ENDPOINT_URL": bucket.endpoint, "RECONCILER_S3_BUCKET": bucket.name}
        bucket.put("uploads/a.pdf")
        events.append(await world.deleted("uploads/a.pdf"))

    daemon = Daemon(variables, (*COMMAND, *container["args"]))
    try:
        for event in events:
            await world.reaches(event, "succeeded")
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            await until(lambda: daemon.answers(container[probe]["httpGet"]["path"]))  # noqa: B023
        assert events and (await daemon.stop(), bucket.keys(), list(world.root.glob("*.pdf"))) == (0, set(), [])
    finally:
        daemon.close()


async def test_the_model_overlays_job_installs_the_model_from_its_config_map(kubectl, application, tmp_path):
    job, _ = install(kubectl, "model", OVERLAYS / "model")
    model = '[tables.file]\nfiles = [{ at = "{path}" }]'
    kubectl("create", "configmap", "reconciler-model", "-n", "model", f"--from-literal=model.toml={model}")
    kubectl("create", "secret", "generic", "reconciler-migrate", "-n", "model", f"--from-literal=url={application.dsn}")
    await application.app.execute("CREATE TABLE file (path text)")

    (container,), (volume,) = job["containers"], job["volumes"]
    (mount,) = container["volumeMounts"]
    for name, text in kubectl.get("model", "configmap", volume["configMap"]["name"])["data"].items():
        (tmp_path / name).write_text(text)
    arguments = [argument.replace(mount["mountPath"], str(tmp_path)) for argument in container["args"]]
    assert (await run_command(*arguments, **environment_of(kubectl, "model", container))).code == 0
    assert await application.values("SELECT source FROM knowledge_lifecycle.declared_model") == {model}


def test_both_pods_get_a_stores_url_and_key_and_may_reach_it(kubectl, tmp_path):
    mine = shutil.copytree(ROOT / "deploy/k8s", tmp_path / "k8s") / "overlays/mine"
    mine.mkdir()
    (mine / "kustomization.yaml").write_text("resources: [../model]\ncomponents: [../../components/store]")
    pods = install(kubectl, "store", mine)
    for secret, entry in (("store-rag", "key=secret"), ("migrate", "url=a"), ("worker", "url=b")):
        kubectl("create", "secret", "generic", f"reconciler-{secret}", "-n", "store", f"--from-literal={entry}")
    for pod in pods:
        rag = read_stores(environment_of(kubectl, "store", pod["containers"][0]))["rag"]
        assert rag.key.get_secret_value() == "secret"
    egress = kubectl.get("store", "networkpolicy", "reconciler")["spec"]["egress"]
    assert urlsplit(rag.url).port in [port["port"] for rule in egress for port in rule["ports"]]


def test_the_documented_overlay_with_every_component(kubectl, tmp_path):
    mine = shutil.copytree(ROOT / "deploy/k8s", tmp_path / "k8s") / "overlays/mine"
    mine.mkdir()
    (documented,) = snippets("docs/nodease/cutover.md", "yaml")
    (mine / "kustomization.yaml").write_text(
        documented.replace("components:", "components:\n  - ../../components/keda")
    )
    job, deployment = install(kubectl, "mine", mine)
    (container,) = deployment["containers"]
    assert container["image"] == job["containers"][0]["image"] == "your-registry/reconciler:0.1.0"
    assert "PGPASSWORD" not in str(container["env"])
    settings = kubectl.get("mine", "configmap", container["envFrom"][0]["configMapRef"]["name"])["data"]
    assert settings["RECONCILER_EVENT_TYPES"] == "document.purge"
    assert all(kubectl.get("mine", kind, "reconciler") for kind in ("servicemonitor", "prometheusrule", "scaledobject"))
