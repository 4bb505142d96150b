"""Repeating one of the SDK's requests for another key, at a fraction of its processor time.

For each request the SDK resolves the endpoint, serializes the parameters and runs dozens of handlers, and only the
key differs in the result. So a request that it built serves as the pattern of the next ones, which still go through
its signer, its HTTP session and its parser. It also gets every reply but an ordinary one, as if it had asked.
"""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError
from botocore.parsers import RestXMLParser
from botocore.utils import percent_encode


class Operation(NamedTuple):
    method: str
    key_parameter: str
    # What the SDK does not escape in that parameter.
    safe: str
    ordinary_statuses: tuple[int, ...]


HEAD = Operation("head_object", "Key", "/~", (200, 404))
LIST_VERSIONS = Operation("list_object_versions", "Prefix", "-._~", (200,))

# The SDK's way to parse the times in a listing costs as much as all the rest.
_PARSER = RestXMLParser(timestamp_parser=str)


@dataclass
class _Call:
    """What the SDK's events tell of one call, and the reply if we have it already."""

    reply: Any = None
    signer: Any = None
    model: Any = None
    session: Any = None
    request: Any = None


class _Pattern(NamedTuple):
    call: _Call
    # The text before and after the key, in the URL and in the path that older kinds of signature cover.
    url: list[str]
    auth_path: list[str]


_CALL: ContextVar[_Call] = ContextVar("call")


class Shortcut:
    """Makes one kind of look-up. The result of a HEAD may hold nothing but its `ResponseMetadata`."""

    def __init__(self, client: Any, operation: Operation, **parameters: object) -> None:
        self._client = client
        self._operation = operation
        self._parameters = parameters
        self._pattern: _Pattern | None = None
        self._name = client.meta.method_to_api_mapping[operation.method]
        client.meta.events.register(f"before-call.s3.{self._name}", _note_signer)
        client.meta.events.register(f"before-send.s3.{self._name}", _hand_over_reply)
        client.meta.events.register(f"needs-retry.s3.{self._name}", self._note_request)

    async def look_up(self, key: str) -> Any:
        escaped = percent_encode(key, safe=self._operation.safe)
        reply = None
        if pattern := self._pattern:
            reply = await self._send(pattern, escaped)
            if (result := await self._parse(pattern.call, reply)) is not None:
                return result
            # The bucket may be in another region now.
            self._pattern = None
        token = _CALL.set(call := _Call(reply))
        try:
            parameters = {self._operation.key_parameter: key, **self._parameters}
            return await getattr(self._client, self._operation.method)(**parameters)
        finally:
            _CALL.reset(token)
            self._learn(call, escaped)

    async def _send(self, pattern: _Pattern, escaped: str) -> Any:
        built = pattern.call.request
        auth_path = escaped.join(pattern.auth_path) or None
        request = AWSRequest(built["method"], escaped.join(pattern.url), built["headers"], auth_path=auth_path)
        request.context = dict(built["context"])
        await pattern.call.signer.sign(self._name, request)
        return await pattern.call.session.send(request.prepare())

    async def _parse(self, call: _Call, reply: Any) -> Any:
        """None if the reply is not an ordinary one."""
        if reply.status_code not in self._operation.ordinary_statuses:
            return None
        emit, model = self._client.meta.events.emit, call.model
        response = {"status_code": reply.status_code, "headers": reply.headers, "body": await reply.content}
        await emit(
            f"before-parse.s3.{self._name}", operation_model=model, response_dict=response, customized_response_dict={}
        )
        if response["status_code"] != reply.status_code:
            return None  # The SDK found an error in the body.
        if self._operation is HEAD:
            metadata = {"ResponseMetadata": {"HTTPStatusCode": reply.status_code, "HTTPHeaders": reply.headers}}
            if reply.status_code == 404:
                raise ClientError({"Error": {"Code": "404"}, **metadata}, self._name)
            return metadata
        result = _PARSER.parse(response, model.output_shape)
        context = call.request["context"]
        await emit(f"after-call.s3.{self._name}", http_response=reply, parsed=result, model=model, context=context)
        return result

    def _note_request(self, response: Any, attempts: int, **event: Any) -> None:
        """A request that was redirected is no pattern, because the SDK builds the next one anew."""
        call = _CALL.get(None)
        if call and response and attempts == 1 and response[0].status_code in self._operation.ordinary_statuses:
            call.model, call.request = event["operation"], event["request_dict"]
            call.session = event["endpoint"].http_session

    def _learn(self, call: _Call, escaped: str) -> None:
        """A wrong URL would get a 404 and pass for an absent key, so the key's place must be beyond doubt."""
        if call.request:
            url, auth_path = call.request["url"], call.request.get("auth_path") or ""
            once = all(text.find(escaped) == text.rfind(escaped) for text in (url, auth_path))
            if once and escaped in url:
                self._pattern = _Pattern(call, url.split(escaped), auth_path.split(escaped))


def _note_signer(request_signer: Any, **_: object) -> None:
    if call := _CALL.get(None):
        call.signer = request_signer


def _hand_over_reply(**_: object) -> Any:
    """The SDK takes this for the reply to its first request, and does not send that."""
    call = _CALL.get(None) or _Call()
    reply, call.reply = call.reply, None
    return reply
