"""A client of an MLflow server. It prints its cases, deletes, restores, and then downloads and deletes the versions.

After each of these steps it prints an empty line, and waits for one. A file is given by its address in MLflow.
"""

import json
import os
import sys
import tempfile
import uuid
from pathlib import Path

import mlflow
from mlflow.tracing.attachments import Attachment

# MLflow prints links to its pages.
out, sys.stdout = sys.stdout, sys.stderr
client = mlflow.MlflowClient()
NAMES = ["보고서 1.txt", "model/MLmodel", "model/data/weights.bin"]
source = Path(tempfile.mkdtemp(dir=os.environ["FOLDER"]))
for name in NAMES:
    (source / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).write_text("flavors: {}")


def files(folder, names=NAMES):
    return [f"{folder}/{name}" for name in names]


class Experiment:
    def __init__(self, root):
        name = uuid.uuid4().hex
        self.id = client.create_experiment(name, root and f"{root}/{name}")

    def run(self):
        info = client.create_run(self.id).info
        client.log_artifacts(info.run_id, source)
        return info.run_id, info.artifact_uri

    def model(self, run=None):
        model = client.create_logged_model(self.id, source_run_id=run)
        client.log_model_artifacts(model.model_id, str(source))
        client.finalize_logged_model(model.model_id, "READY")
        return model.model_id, model.artifact_location

    def trace(self):
        mlflow.set_experiment(experiment_id=self.id)
        attachment = Attachment(content_type="image/png", content_bytes=b"picture")
        with mlflow.start_span("question") as span:
            span.set_inputs({"picture": attachment})
        client.set_trace_tag(span.trace_id, "attempt", "1")
        folder = client.get_trace(span.trace_id).info.tags["mlflow.artifactLocation"]
        return span.trace_id, [f"{folder}/attachments/{attachment.id}"]


# Each case yields its title, the files that should go and those that must stay. It then deletes, and after another
# `yield` it may restore.


def run(experiment):
    id, folder = experiment.run()
    yield "A run", files(folder), files(experiment.run()[1]) + files(experiment.model(id)[1])
    client.delete_run(id)


def logged_model(experiment):
    id, folder = experiment.model()
    yield "A logged model", files(folder), files(experiment.model()[1])
    client.delete_logged_model(id)


def trace(experiment):
    id, attachments = experiment.trace()
    yield "A trace", attachments, experiment.trace()[1]
    client.delete_traces(experiment.id, trace_ids=[id])


def whole_experiment(experiment):
    yield "An experiment", files(experiment.run()[1]) + files(experiment.model()[1]) + experiment.trace()[1], []
    client.delete_experiment(experiment.id)


def restored_run(experiment):
    id, folder = experiment.run()
    yield "A run that is restored in time", [], files(folder)
    client.delete_run(id)
    yield
    client.restore_run(id)


def restored_experiment(experiment):
    kept = files(experiment.run()[1]) + files(experiment.model()[1]) + experiment.trace()[1]
    yield "An experiment that is restored in time", [], kept
    client.delete_experiment(experiment.id)
    yield
    client.restore_experiment(experiment.id)


def version_in_a_run(experiment):
    id, folder = experiment.run()
    versions.append(mlflow.register_model(f"runs:/{id}/model", uuid.uuid4().hex))
    yield "A run with a registered version in its folder", files(folder, NAMES[:1]), files(folder, NAMES[1:])
    client.delete_run(id)


def version_by_the_id_of_a_run(experiment):
    id, folder = experiment.run()
    name = client.create_registered_model(uuid.uuid4().hex).name
    versions.append(client.create_model_version(name, f"runs:/{id}/model", run_id=id))
    yield "A run that is registered by a `runs:/` address", [], files(folder)
    client.delete_run(id)


def version_of_a_logged_model(experiment):
    id, folder = experiment.model()
    versions.append(mlflow.register_model(f"models:/{id}", uuid.uuid4().hex))
    yield "A logged model that is registered", [], files(folder)
    client.delete_logged_model(id)


def version_of_a_live_run(experiment):
    id, folder = experiment.run()
    version = mlflow.register_model(f"runs:/{id}/model", uuid.uuid4().hex)
    yield "A version whose run stays", [], files(folder)
    client.delete_model_version(version.name, version.version)


CASES = [
    *(run, logged_model, trace, whole_experiment, restored_run, restored_experiment),
    *(version_in_a_run, version_by_the_id_of_a_run, version_of_a_logged_model, version_of_a_live_run),
]


def pause(lines=()):
    print(*(f"{json.dumps(line)}\n" for line in lines), sep="", file=out, flush=True)
    input()


versions = []
for _ in range(5):
    mlflow.genai.register_prompt("greeting", "Greet {{name}}.")
# An experiment without a location of its own gets a proxied one.
roots = (None, *os.environ["ROOTS"].split())
scripts = [case(Experiment(root)) for root in roots for case in CASES]
earlier = dict(Experiment(root).run() for root in roots)
for id in earlier:
    client.delete_run(id)
pause([*map(next, scripts), ("Earlier", [file for folder in earlier.values() for file in files(folder)], [])])
for _ in ("delete", "restore"):
    for script in scripts:
        next(script, None)
    pause()

for number, version in enumerate(versions):
    folder = mlflow.artifacts.download_artifacts(f"models:/{version.name}/1", dst_path=tempfile.mkdtemp(dir=source))
    assert any(Path(folder).rglob("weights.bin"))
    if number % 2:
        client.delete_model_version(version.name, version.version)
    else:
        client.delete_registered_model(version.name)
pause()
