"""Rules for the fault proxy, which give the replies of Azure that Azurite cannot. They follow its REST reference."""

import re
from urllib.parse import unquote
from xml.etree import ElementTree

from tests.support.s3_proxy import error as s3_error

_WRITTEN = "Mon, 01 Jan 2024 00:00:00 GMT"


def error(status, code, message="injected"):
    reply = s3_error(status, code, message)
    reply.headers["x-ms-error-code"] = code
    return reply


def is_batch(request):
    return request.query.get("comp") == "batch"


def is_listing(request):
    return request.query.get("comp") == "list"


def deleted_by(request):
    """The names of the real blobs that a request asks to delete."""
    if is_batch(request):
        return [unquote(path.decode()) for path in re.findall(rb"DELETE /[^/]+/[^/]+/([^?\s]+)", request.body)]
    real = request.operation == "delete_object" and not (request.is_probe or request.is_for_marker)
    return [request.keys[0].partition("/")[2]] if real else []


def with_items(reply, request, items):
    """Adds blobs to a listing's first page. Each is a name, and the XML that tells it from a current blob."""
    listing = ElementTree.fromstring(reply.body)
    properties = f"<Last-Modified>{_WRITTEN}</Last-Modified><Etag>0x2</Etag><BlobType>BlockBlob</BlobType>"
    blobs = listing.find("Blobs")
    added = [
        ElementTree.fromstring(f"<Blob><Name>{name}</Name>{more}<Properties>{properties}</Properties></Blob>")
        for name, more in items
        if name.startswith(request.query.get("prefix", "")) and "marker" not in request.query
    ]
    blobs[:] = sorted([*added, *blobs], key=lambda blob: blob.findtext("Name"))
    reply.body = ElementTree.tostring(listing)
    return reply


def keeping(how, kept, *, says_so=True):
    """An account that keeps what is deleted, as `versions` or as `deleted`. Those names are added to `kept`."""
    mark = {"versions": "<VersionId>2024-01-01T00:00:00.0000000Z</VersionId>", "deleted": "<Deleted>true</Deleted>"}

    async def rule(request):
        reply = await request.forward()
        if says_so and (names := deleted_by(request)):
            kept.update(names)
            reply.headers["x-ms-delete-type-permanent"] = "false"
            reply.body = reply.body.replace(b"permanent: true", b"permanent: false")
        elif is_listing(request) and how in request.query.get("include", "").split(","):
            return with_items(reply, request, [(name, mark[how]) for name in kept])
        return reply

    return rule
