"""Single requests to one bucket: bounded in number and time, never retried, with errors we can classify."""

import base64
import hashlib
import re
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from datetime import datetime
from typing import Any

import anyio
from aiobotocore.config import AioConfig
from aiobotocore.session import AioSession
from botocore import exceptions
from botocore.utils import parse_timestamp
from pydantic import SecretStr

from reconciler.reasons import Reason
from reconciler.stores.calls import CALLS_AT_ONCE, NotPermitted, Outage, Permit, Timer
from reconciler.stores.probing import RequestFailed
from reconciler.stores.s3.address import BucketAddress
from reconciler.stores.s3.transport import Transport

VERSIONS_PAGE = 200

_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.ProfileNotFound,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
    FileNotFoundError,  # A web identity's token file.
)
_DENIALS = ("AccessDenied", "AllAccessDisabled", "ExpiredToken", "InvalidToken", "InvalidIdentityToken")
_TOKEN_SERVICE_BUSY = ("Throttling", "ThrottlingException", "IDPCommunicationError")
# What other stores call the elements of a version listing.
_LISTING_NAMES = {b"Generation": b"VersionId", b"Contents": b"Version"}


class S3Error(RequestFailed):
    """A failed request, or one key's error in a batch. `status` is 0 if there was no HTTP error reply."""

    def __init__(self, status: int = 0, code: str = "", message: str = "", *, of_key: bool = False) -> None:
        super().__init__()
        self.status = status
        self.code = code
        self.of_key = of_key
        self.delete_marker = False
        self.skewed = code == "RequestTimeTooSkewed"
        self.denied = status in (401, 403) or code in _DENIALS
        self.throttled = status == 429 or code == "SlowDown"
        self.absent = code in ("NoSuchKey", "NoSuchVersion")
        self.unsupported = status in (405, 501) or code == "NotImplemented"
        # The store, or a gateway before it, may fail this one call for good while others work.
        self.of_call = self.unsupported or (400 <= status <= 500 and not (self.throttled or self.skewed))
        # No error code is reserved for Object Lock: Amazon says AccessDenied, and MinIO InvalidRequest.
        self.locked = code == "ObjectLocked" or any(
            words in message.lower() for words in ("object lock", "worm protected")
        )

    @property
    def reason(self) -> Reason:
        """What this means for one object, given that the store passes its probe."""
        if self.locked:
            return Reason.OBJECT_LOCKED
        if self.throttled or self.status == 503 or self.code == "NoSuchBucket":
            return Reason.S3_UNAVAILABLE
        return Reason.OBJECT_DENIED if self.denied else Reason.OBJECT_FAILED

    @property
    def outage(self) -> Outage:
        return Outage(Reason.S3_DENIED if self.denied else Reason.S3_UNAVAILABLE)


class Unconfirmed(S3Error):
    """The reply to a delete says nothing of this key."""


def _translate(error: exceptions.ClientError) -> S3Error:
    details, metadata = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
    status, code = metadata.get("HTTPStatusCode", 0), details.get("Code") or ""
    if error.operation_name.startswith(("AssumeRole", "GetRoleCredentials")):
        # The token service answered, so its status says nothing about the bucket or a key.
        refused = status in (400, 401, 403) and code not in _TOKEN_SERVICE_BUSY
        return S3Error(code="AccessDenied" if refused else "")
    translated = S3Error(status, code, details.get("Message") or "")
    translated.delete_marker = metadata.get("HTTPHeaders", {}).get("x-amz-delete-marker") == "true"
    return translated


def _parse_time(value: str | float) -> Any:
    """The SDK's own parser takes any format, and so most of the time that it takes to read a listing."""
    if isinstance(value, str) and value.endswith("Z"):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    return parse_timestamp(value)


def _use_content_md5(params: dict[str, Any], **_: object) -> None:
    """botocore would send a CRC32, which many compatible stores refuse."""
    params["context"].pop("checksum", None)
    digest = hashlib.md5(params["body"], usedforsecurity=False).digest()
    params["headers"]["Content-MD5"] = base64.b64encode(digest).decode()


def _expect_nothing(params: dict[str, Any], **_: object) -> None:
    """What we write is small, and not every proxy answers `Expect: 100-continue`."""
    params["headers"].pop("Expect", None)


def _reject_foreign_reply(operation_model: Any, response_dict: dict[str, Any], **_: object) -> None:
    """A proxy's or portal's page would otherwise parse as a success, or as an absent key."""
    status, headers, body = response_dict["status_code"], response_dict["headers"], response_dict["body"]
    if status < 300:
        if operation_model.has_streaming_output:
            return
        if operation_model.name == "DeleteObject" and body.strip():
            raise Unconfirmed
        foreign = {
            "HeadObject": "etag" not in headers,
            "GetBucketVersioning": bool(body.strip()) and b"VersioningConfiguration" not in body,
        }.get(operation_model.name, False)
    else:
        foreign = status == 404 and "html" in headers.get("content-type", "")
    if foreign:
        raise S3Error


def _read_odd_batch_reply(response_dict: dict[str, Any], **_: object) -> None:
    """botocore would take any body that it cannot parse for a 500, although the keys may be gone."""
    body = response_dict["body"]
    if response_dict["status_code"] < 300 and b"DeleteResult" not in body:
        if code := re.search(rb"<Code>(\w+)</Code>", body):
            raise S3Error(code=code[1].decode())
        response_dict["body"] = b"<DeleteResult/>"


class S3Client:
    def __init__(self, address: BucketAddress, timer: Timer, key: SecretStr | None = None) -> None:
        self._profile = address.profile
        self._key = key
        self._bucket = address.bucket
        self._endpoint = address.endpoint
        self._timer = timer
        self._turns = anyio.Semaphore(CALLS_AT_ONCE, fast_acquire=True)
        self._opening = anyio.Lock()
        self._stack = AsyncExitStack()
        self._client: Any = None
        # The store lists versions in its own way, so it may not understand the ids that we send back.
        self.lists_oddly = False

    async def head(self, key: str, permit: Permit) -> Mapping[str, str]:
        """The object's headers, under names in lower case."""
        reply = await self.call("head_object", permit, Key=key)
        headers: Mapping[str, str] = reply["ResponseMetadata"]["HTTPHeaders"]
        return headers

    async def list_versions(self, prefix: str, permit: Permit, **position: str) -> Any:
        """One page."""
        return await self.call("list_object_versions", permit, Prefix=prefix, MaxKeys=VERSIONS_PAGE, **position)

    async def close(self) -> None:
        """The next call gets a new client, which looks for its credentials anew."""
        self._client = None
        with anyio.move_on_after(1, shield=True):
            await self._stack.pop_all().aclose()

    async def call(self, operation: str, permit: Permit, **parameters: object) -> Any:
        async with self._turns:
            try:
                with self._timer.call():
                    client = self._client or await self._open()
                    if not permit():
                        raise NotPermitted
                    return await getattr(client, operation)(Bucket=self._bucket, **parameters)
            except (NotPermitted, S3Error):
                raise
            except exceptions.ClientError as error:
                raise _translate(error) from error
            except _NO_CREDENTIALS as error:
                raise S3Error(code="AccessDenied") from error
            except Exception as error:
                # Transport and parser errors have no common base class.
                raise S3Error from error

    def _rename_listing(self, response_dict: dict[str, Any], **_: object) -> None:
        """botocore drops elements that it does not know, and the versions would pass for absent."""
        for theirs, ours in _LISTING_NAMES.items():
            body = response_dict["body"]
            if b"<%b>" % theirs in body and b"<%b>" % ours not in body:
                response_dict["body"] = re.sub(b"(</?)%b>" % theirs, rb"\1%b>" % ours, body)
                self.lists_oddly = True

    async def _open(self) -> Any:
        async with self._opening:
            if self._client is None:
                config = AioConfig(
                    # A retry inside the SDK would be a storage call that no permit was asked for.
                    retries={"mode": "standard", "total_max_attempts": 1},
                    max_pool_connections=CALLS_AT_ONCE,
                    connect_timeout=self._timer.seconds,
                    read_timeout=self._timer.seconds,
                    parameter_validation=False,
                    # The SDK would put its own together twice for every request.
                    user_agent="reconciler",
                    request_checksum_calculation="when_required",
                    http_session_cls=Transport,
                )
                parts = self._key.get_secret_value().split(":", 1) if self._key else ()
                key = dict(zip(("aws_access_key_id", "aws_secret_access_key"), parts, strict=False))
                session = AioSession(profile=self._profile)
                session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_parse_time)
                client = await self._stack.enter_async_context(
                    session.create_client("s3", endpoint_url=self._endpoint, config=config, **key)
                )
                client.meta.events.register_last("before-call.s3.DeleteObjects", _use_content_md5)
                client.meta.events.register("before-parse.s3", _reject_foreign_reply)
                # The wildcard puts it before botocore's own handler, which changes the status.
                client.meta.events.register("before-parse.*.DeleteObjects", _read_odd_batch_reply)
                client.meta.events.register("before-parse.s3.ListObjectVersions", self._rename_listing)
                client.meta.events.register_last("before-call.s3", _expect_nothing)
                self._client = client
            return self._client
