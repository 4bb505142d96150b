"""A real Open WebUI on loopback, and the requests that its web page makes."""

import base64
import json
import threading
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from reconciler.sandbox.postgres import free_port
from tests.apps.rig import Part, installed
from tests.apps.vector_stores import Pgvector
from tests.support import servers

MODEL = "stand-in"
PREFIX = "open-webui/"


class StandIn(BaseHTTPRequestHandler):
    """Answers in place of OpenAI. All texts get one embedding, so a search returns all that a collection holds."""

    def parse_request(self):
        """It is also the proxy for all but loopback, and only notes what is asked of it as that."""
        if super().parse_request() and not self.path.startswith("/"):
            self.server.strays.append(self.path)
        return self.path.startswith("/")

    def do_GET(self):
        self.answer({"data": [{"id": MODEL}]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/transcriptions"):
            self.answer({"text": base64.b64decode(request["input_audio"]["data"]).decode()})
        elif self.path.endswith("/embeddings"):
            self.answer({"data": [{"index": n, "embedding": [1.0] * 8} for n in range(len(request["input"]))]})
        else:
            self.answer({"choices": [{"message": {"role": "assistant", "content": "Yes."}, "finish_reason": "stop"}]})

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.strays = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
        assert server.strays == []


def settings(rig, stand_in):
    uses = ("", "RAG_", "AUDIO_STT_", "AUDIO_TTS_", "AUDIO_REALTIME_", "IMAGES_", "IMAGES_EDIT_")
    values = {
        "DATABASE_URL": rig.dsn,
        "DATA_DIR": str(rig.folder),
        "STATIC_DIR": str(rig.folder / "static"),
        "WEBUI_SECRET_KEY": uuid.uuid4().hex,
        "ENABLE_CHANNELS": "true",
        "BYPASS_MODEL_ACCESS_CONTROL": "true",
        "BYPASS_PYDUB_PREPROCESSING": "true",
        # These keep it from loading a model, looking for updates or calling any server but the stand-in.
        "OFFLINE_MODE": "true",
        "ANONYMIZED_TELEMETRY": "False",
        "ENABLE_OLLAMA_API": "false",
        "RAG_EMBEDDING_ENGINE": "openai",
        "AUDIO_STT_ENGINE": "openai",
        "AUDIO_STT_OPENAI_API_REQUEST_FORMAT": "json",
        "OPENAI_API_KEY": "none",
        **{f"{use}OPENAI_API_BASE_URL": f"{stand_in}/v1" for use in uses},
        "http_proxy": stand_in,
        "https_proxy": stand_in,
        "no_proxy": "127.0.0.1",
    }
    if rig.bucket:
        values |= {
            "STORAGE_PROVIDER": "s3",
            "S3_BUCKET_NAME": rig.bucket.name,
            "S3_KEY_PREFIX": PREFIX,
            "S3_ENDPOINT_URL": rig.bucket.endpoint,
            "S3_ACCESS_KEY_ID": servers.ACCESS_KEY,
            "S3_SECRET_ACCESS_KEY": servers.SECRET_KEY,
        }
    return values


class Application(ExitStack):
    """Open WebUI's process. Closing this stops it, and it can then be started with another store of vectors."""

    def __init__(self, rig, stand_in):
        super().__init__()
        self.rig = rig
        self.port = free_port()
        self.settings = settings(rig, stand_in)

    def start(self, store):
        self.store = store
        command = [installed("open-webui", "open-webui"), "serve", "--host", "127.0.0.1", "--port", str(self.port)]
        variables = self.settings | store.open_webui
        self.enter_context(servers.server(command, self.port, variables, cwd=self.rig.folder, seconds=400))


@contextmanager
def open_webui(rig, store=None):
    """Yields the administrator."""
    (rig.folder / "static").mkdir()
    # After an error, it closes the connection without saying so.
    headers = {"Connection": "close"}
    with (
        stand_in() as address,
        Application(rig, address) as application,
        httpx.Client(base_url=f"http://127.0.0.1:{application.port}/api/v1/", headers=headers, timeout=120) as http,
    ):
        application.start(store or Pgvector(rig.db))
        yield User(application, http, http.post("auths/signup", json=account()).raise_for_status().json())


def account():
    name = uuid.uuid4().hex
    return {"name": name, "email": f"{name}@example.com", "password": name}


@dataclass
class File:
    id: str
    name: str
    text: str

    @property
    def attachment(self):
        return {"type": "file", "id": self.id, "name": self.name, "url": self.id}


class User:
    def __init__(self, application, http, session):
        self.application = application
        self.rig = application.rig
        self.http = http
        self.id = session["id"]
        self.headers = {"Authorization": f"Bearer {session['token']}"}

    def request(self, method, path, **options):
        return self.http.request(method, path, headers=self.headers, **options)

    def call(self, method, path, **options):
        reply = self.request(method, path, **options)
        if self.application.store.is_down:  # Some deletes then report a failure, having deleted the row.
            return None
        assert reply.is_success and reply.json(), (path, reply.status_code, reply.text)
        return reply.json()

    def post(self, path, **body):
        return self.call("POST", path, json=body)

    def delete(self, path):
        self.call("DELETE", path)

    def add_user(self):
        return User(self.application, self.http, self.post("auths/add", **account(), role="user"))

    def upload(self, **metadata):
        """Open WebUI puts the name into an s3:// URL without escaping it."""
        name, text = "보고서 50%25 #1?+.txt", f"secret {uuid.uuid4().hex}"
        options = {"files": {"file": (name, text, "text/plain")}, "data": {"metadata": json.dumps(metadata)}}
        return File(self.call("POST", "files/?process_in_background=false", **options)["id"], name, text)

    def recording(self, stem):
        """Returns its id and its parts. The stand-in hears the bytes of the file as its text."""
        options = {"files": {"file": (f"{stem}.wav", f"secret {uuid.uuid4().hex}", "audio/wav")}}
        id = self.call("POST", "files/?process_in_background=false", **options)["id"]
        (transcript,) = self.rig.uploads.glob(f"{id}*.json")
        # Converting audio needs ffmpeg. These are the names that Open WebUI then gives its copies.
        copies = [f"{transcript.stem}{ending}" for ending in (".mp3", "_compressed.mp3", "_compressed_chunk_0.json")]
        for name in copies:
            (self.rig.uploads / name).write_text("copy")
        files = [self.rig.on_volume(name) for name in (f"{transcript.stem}.wav", *copies)]
        return id, [*files, Part("transcript", transcript.name, transcript.exists)]

    def knowledge(self, *files):
        id = self.post("knowledge/create", name="Handbook", description="")["id"]
        for file in files:
            self.post(f"knowledge/{id}/file/add", file_id=file.id)
        return id

    def chat(self, file):
        """Sends a message with an attachment, which is what links a file to a chat."""
        message = {"id": str(uuid.uuid4()), "role": "user", "content": "Is it true?", "files": [file.attachment]}
        before = self.chats()
        reply = self.request(
            "POST",
            self.http.base_url.join("/api/chat/completions"),
            json={
                "model": MODEL,
                "id": str(uuid.uuid4()),
                "parent_id": None,
                "user_message": message,
                "messages": [{"role": "user", "content": message["content"]}],
                "files": [file.attachment],
                "stream": False,
            },
        )
        assert reply.is_success, reply.text
        (id,) = self.chats() - before
        return id

    def chats(self):
        return {chat["id"] for chat in self.request("GET", "chats/").raise_for_status().json()}

    def channel(self):
        return self.post("channels/create", name=uuid.uuid4().hex)["id"]

    def message(self, channel, file, **more):
        return self.post(
            f"channels/{channel}/messages/post", content="Read", data={"files": [file.attachment]}, **more
        )["id"]

    def memory(self, owner=None):
        """Returns its id and its parts."""
        owner = owner or self
        text = f"secret {uuid.uuid4().hex}"
        id = owner.post("memories/add", content=text)["id"]
        return id, [*self.vectors(f"user-memory-{owner.id}", text), self.row("memory", "id", id, "memories")]

    def title(self, knowledge):
        return Part("vectors", knowledge, lambda: knowledge in self.application.store.contents("knowledge-bases"))

    def sql(self, query, *arguments):
        return self.rig.db.execute(query, arguments).fetchall()

    def row(self, table, column, value, kind):
        return Part(kind, value, lambda: bool(self.sql(f"SELECT FROM {table} WHERE {column} = %s", value)))

    def vectors(self, collection, text):
        """Looks both through the API and in the store, where vectors may lie that the API no longer serves."""

        def retrieved():
            body = {"collection_name": collection, "query": "secret", "k": 100}
            return text in self.request("POST", "retrieval/query/doc", json=body).raise_for_status().text

        def stored():
            return text in self.application.store.contents(collection)

        return [Part("vectors", f"{collection} {probe.__name__}", probe) for probe in (retrieved, stored)]

    def parts(self, file, *knowledge):
        """All that is stored for a file, also in the given knowledge bases."""
        name = f"{file.id}_{file.name}"
        parts = [Part("row", file.id, lambda: self.request("GET", f"files/{file.id}").is_success)]
        parts += [self.rig.on_volume(name), *([self.rig.in_bucket(PREFIX + name)] if self.rig.bucket else [])]
        return parts + [part for id in (f"file-{file.id}", *knowledge) for part in self.vectors(id, file.text)]
