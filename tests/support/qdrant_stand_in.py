"""A stand-in for Qdrant's REST interface, in front of its real engine, which decides what every filter matches.

Run it with the interpreter of the environment `qdrant`: python -P qdrant_stand_in.py --port 6333 [--key KEY]
It listens on loopback, and forgets everything when it ends.
"""

import argparse
import json
import re
import shutil
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import UUID

import qdrant_edge as edge

# The parts of a collection's description that the client requires and nothing here uses.
_TUNING = {
    "hnsw_config": {"m": 16, "ef_construct": 100, "full_scan_threshold": 10000},
    "optimizer_config": {"default_segment_number": 0, "flush_interval_sec": 5},
}


class Refusal(Exception):
    """Its arguments are the status and the server's words."""


def point_id(value):
    if isinstance(value, int) and 0 <= value < 2**64:
        return value
    try:
        return UUID(value)
    except (ValueError, AttributeError):
        raise Refusal(400, f"Format error in JSON body: value {value} is not a valid point ID") from None


def listed(value):
    return value if isinstance(value, list) else [] if value is None else [value]


def clauses(written):
    return {name: listed(written[name]) for name in ("must", "should", "must_not") if written.get(name) is not None}


def to_filter(written):
    if written is None:
        return None
    return edge.Filter(**{name: list(map(to_condition, each)) for name, each in clauses(written).items()})


def to_condition(written):
    if "has_id" in written:
        return edge.HasIdCondition(set(map(point_id, written["has_id"])))
    if "key" in written:
        return to_field(written)
    if "is_empty" in written:
        return edge.IsEmptyCondition(written["is_empty"]["key"])
    if written.keys() - {"must", "should", "must_not"}:
        raise Refusal(400, "Format error in JSON body: Expected some form of condition")
    return to_filter(written)


def to_field(written):
    matches = {"value": edge.MatchValue, "any": edge.MatchAny, "except": edge.MatchExcept, "text": edge.MatchText}
    parts = {name: value for name, value in written.items() if value is not None}
    if "match" in parts:
        ((kind, value),) = parts["match"].items()
        parts["match"] = matches[kind](value)
    for name, build in (("range", edge.RangeFloat), ("values_count", edge.ValuesCount)):
        if name in parts:
            parts[name] = build(**parts[name])
    return edge.FieldCondition(**parts)


def to_vector(written):
    if not isinstance(written, dict):
        return written
    if written.keys() == {"indices", "values"}:
        return edge.SparseVector(**written)
    return {name: to_vector(each) for name, each in written.items()}


def to_json(value):
    """For what the engine returns."""
    if isinstance(value, UUID):
        return str(value)
    names = ("id", "version", "score", "payload", "vector", "indices", "values")
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def leaves(written):
    for condition in (each for part in clauses(written or {}).values() for each in part):
        yield from leaves(condition) if clauses(condition) else [condition]


def index_types(match):
    """Those that serve this match."""
    values = listed(next(iter(match.values())))
    if "text" in match or not all(isinstance(value, str) for value in values):
        return ["text" if "text" in match else "bool" if isinstance(values[0], bool) else "integer"]
    return ["keyword", *["uuid"] * all(re.fullmatch(r"[0-9a-fA-F-]{32,36}", value) for value in values)]


class Collection:
    def __init__(self, parent, config):
        def dense(params):
            return edge.EdgeVectorParams(size=params["size"], distance=getattr(edge.Distance, params["distance"]))

        vectors, sparse = config.get("vectors") or {}, config.get("sparse_vectors") or {}
        self.params = {"vectors": vectors, "sparse_vectors": sparse or None}
        self.strict = config.get("strict_mode_config") or {"enabled": False}
        self.indexes = {}
        self.folder = tempfile.mkdtemp(dir=parent)
        named = dense(vectors) if "size" in vectors else {name: dense(each) for name, each in vectors.items()}
        sparse = {name: edge.EdgeSparseVectorParams() for name in sparse}
        self.shard = edge.EdgeShard.create(self.folder, edge.EdgeConfig(vectors=named, sparse_vectors=sparse))

    def close(self):
        self.shard.close()
        shutil.rmtree(self.folder)

    def check_strictly(self, body, use):
        strict = self.strict if self.strict.get("enabled") else {}
        if (limit := body.get("limit") or 0) > (most := strict.get("max_query_limit") or limit):
            raise Refusal(400, f'Bad request: Limit exceeded {limit} > {most} for "limit".')
        if body.get("exact") and strict.get("search_allow_exact") is False:
            raise Refusal(400, "Bad request: Exact search disabled!")
        for condition in leaves(body.get("filter")):
            match = condition.get("match")
            size = len(condition.get("has_id") or (match or {}).get("any") or ())
            if size > (most := strict.get("condition_max_size") or size):
                raise Refusal(400, f"Bad request: Condition size limit reached ({size} > {most}).")
            key = condition.get("key") or condition.get("is_empty", {}).get("key")
            index = self.indexes.get(key)
            is_served = index and (not match or index in index_types(match))
            if key and not is_served and strict.get(f"unindexed_filtering_{use}") is False:
                raise Refusal(400, f'Bad request: Index required but not found for "{key}".')

    def describe(self, _body):
        count = self.shard.info().points_count
        return {
            "status": "green",
            "optimizer_status": "ok",
            "points_count": count,
            "segments_count": 1,
            "config": {"params": self.params, "strict_mode_config": self.strict, **_TUNING},
            "payload_schema": {key: {"data_type": kind, "points": count} for key, kind in self.indexes.items()},
        }

    def configure(self, body):
        self.strict = self.strict | (body.get("strict_mode_config") or {})
        return True

    def index(self, body):
        key, schema = body["field_name"], body["field_schema"]
        self.indexes[key] = kind = schema["type"] if isinstance(schema, dict) else schema
        return self._update(edge.UpdateOperation.create_field_index(key, getattr(edge.PayloadSchemaType, kind.title())))

    def upsert(self, body):
        points = body.get("points")
        if batch := body.get("batch"):
            vectors = batch["vectors"]
            if isinstance(vectors, dict):
                vectors = [dict(zip(vectors, each, strict=True)) for each in zip(*vectors.values(), strict=True)]
            rows = zip(batch["ids"], vectors, batch.get("payloads") or [None] * len(vectors), strict=True)
            points = [{"id": name, "vector": vector, "payload": payload} for name, vector, payload in rows]
        points = [edge.Point(point_id(each["id"]), to_vector(each["vector"]), each.get("payload")) for each in points]
        return self._update(edge.UpdateOperation.upsert_points(points))

    def delete(self, body):
        self.check_strictly(body, "update")
        if body.get("filter") is None:
            return self._update(edge.UpdateOperation.delete_points(list(map(point_id, body["points"]))))
        return self._update(edge.UpdateOperation.delete_points_by_filter(to_filter(body["filter"])))

    def retrieve(self, body):
        return self.shard.retrieve(list(map(point_id, body["ids"])), **_parts(body, payload=True))

    def count(self, body):
        self.check_strictly({"exact": True} | body, "retrieve")
        return {"count": self.shard.count(edge.CountRequest(body.get("exact", True), to_filter(body.get("filter"))))}

    def scroll(self, body):
        self.check_strictly(body, "retrieve")
        offset = None if body.get("offset") is None else point_id(body["offset"])
        request = edge.ScrollRequest(
            offset, body.get("limit") or 10, to_filter(body.get("filter")), **_parts(body, payload=True)
        )
        points, following = self.shard.scroll(request)
        return {"points": points, "next_page_offset": following}

    def query(self, body):
        self.check_strictly(body, "retrieve")
        query = body.get("query")
        query = query.get("nearest", query) if isinstance(query, dict) else query
        request = edge.QueryRequest(
            limit=body.get("limit") or 10,
            offset=body.get("offset"),
            query=None if query is None else edge.Query.Nearest(to_vector(query), using=body.get("using") or None),
            filter=to_filter(body.get("filter")),
            score_threshold=body.get("score_threshold"),
            **_parts(body, payload=False),
        )
        return {"points": self.shard.query(request)}

    def query_batch(self, body):
        return list(map(self.query, body["searches"]))

    def _update(self, operation):
        self.shard.update(operation)
        return {"operation_id": 0, "status": "completed"}


def _parts(body, payload):
    chosen = body.get("with_payload")
    return {"with_payload": payload if chosen is None else chosen, "with_vector": body.get("with_vector") or False}


_OF_COLLECTION = {
    ("GET",): Collection.describe,
    ("PATCH",): Collection.configure,
    ("PUT", "index"): Collection.index,
    ("PUT", "points"): Collection.upsert,
    ("POST", "points"): Collection.retrieve,
    ("POST", "points", "delete"): Collection.delete,
    ("POST", "points", "count"): Collection.count,
    ("POST", "points", "scroll"): Collection.scroll,
    ("POST", "points", "query"): Collection.query,
    ("POST", "points", "query", "batch"): Collection.query_batch,
}


class Storage:
    def __init__(self, folder):
        self.folder = folder
        self.collections = {}
        self.aliases = {}

    def answer(self, method, path, body):
        """None if there is no such route."""
        match method, *path:
            case "GET", "collections":
                return {"collections": [{"name": name} for name in self.collections]}
            case "GET", "aliases":
                return self._aliases(self.collections)
            case "GET", "collections", name, "aliases":
                return self._aliases([name])
            case "POST", "collections", "aliases":
                return self._change_aliases(body["actions"])
            case "GET", "collections", name, "exists":
                return {"exists": name in self.collections or name in self.aliases}
            case "PUT", "collections", name:
                if name in self.collections or name in self.aliases:
                    raise Refusal(409, f"Wrong input: Collection `{name}` already exists!")
                self.collections[name] = Collection(self.folder, body)
                return True
            case "DELETE", "collections", name:
                # An alias is not followed here, so it gets the same reply as a name that is unknown.
                self.aliases = {alias: target for alias, target in self.aliases.items() if target != name}
                if collection := self.collections.pop(name, None):
                    collection.close()
                return collection is not None
            case _, "collections", name, *rest if (method, *rest) in _OF_COLLECTION:
                return _OF_COLLECTION[method, *rest](self._find(name), body)
        return None

    def _find(self, name):
        if collection := self.collections.get(self.aliases.get(name, name)):
            return collection
        raise Refusal(404, f"Not found: Collection `{name}` doesn't exist!")

    def _aliases(self, of):
        return {"aliases": [{"alias_name": a, "collection_name": c} for a, c in self.aliases.items() if c in of]}

    def _change_aliases(self, actions):
        for action in actions:
            if created := action.get("create_alias"):
                self._find(created["collection_name"])
                self.aliases[created["alias_name"]] = created["collection_name"]
            else:
                self.aliases.pop(action["delete_alias"]["alias_name"], None)
        return True


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url, server = urlsplit(self.path), self.server
        if url.path == "/":
            # The client warns of a server whose version is far from its own.
            return self.send(200, {"title": "qdrant - vector search engine", "version": version("qdrant-client")})
        if server.key and self.headers.get("api-key") != server.key:
            return self.send(401, "Invalid API key or JWT")
        try:
            with server.lock:
                path = [unquote(part) for part in url.path[1:].split("/")]
                result = server.storage.answer(self.command, path, json.loads(content or "{}"))
        except Exception as error:
            status, words = error.args if isinstance(error, Refusal) else (400, f"Wrong input: {error!r}")
            return self.send(status, {"status": {"error": words}, "time": 0})
        if result is None:
            return self.send(404, "")
        if isinstance(result, dict) and "operation_id" in result and parse_qs(url.query).get("wait") != ["true"]:
            result["status"] = "acknowledged"
        return self.send(200, {"result": result, "status": "ok", "time": 0})

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = respond

    def send(self, status, body):
        content = (body if isinstance(body, str) else json.dumps(body, default=to_json)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if isinstance(body, str) else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--key", help="require this in the header api-key")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(("127.0.0.1", options.port), Handler) as server:
        server.key, server.lock, server.storage = options.key, threading.Lock(), Storage(folder)
        server.serve_forever()


if __name__ == "__main__":
    main()
