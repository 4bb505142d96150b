"""Single requests to one server: bounded in time and size, never redirected, with errors that hold no text."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic import BaseModel, ValidationError
from yarl import URL

from reconciler.reasons import Reason
from reconciler.stores.calls import NotPermitted, Permit, Timer
from reconciler.stores.registry import Context

Shape = TypeVar("Shape", bound=BaseModel)

LONGEST_REPLY = 16 << 20


class Failed(Exception):
    """A request that was not answered as it should be. `reason` applies if the server then passes its probe."""

    reason = Reason.STORE_UNAVAILABLE


class ForeignReply(Failed):
    """What answered is not this kind of server."""


class Redirected(Failed):
    pass


class Overloaded(Failed):
    pass


class TimedOut(Failed):
    reason = Reason.STORE_SLOW


class Denied(Failed):
    reason = Reason.STORE_DENIED


class ServerError(Failed):
    """A server whose disk is full still passes its probe, and no event is to blame for that."""


class NotFound(Failed):
    """The server itself says so, which a bare 404 does not show."""

    reason = Reason.OBJECT_FAILED


class FilterRefused(Failed):
    """With any values."""

    reason = Reason.FILTER_REFUSED


class Rejected(Failed):
    """A request with fewer values may pass."""

    reason = Reason.FILTER_REFUSED


class TooLarge(Rejected):
    """A request for fewer records may pass."""


# Reads the status and the body of an error, if they are in the server's own words.
ErrorReader = Callable[[int, bytes], Failed | None]

_BY_STATUS: dict[int, type[Failed]] = {
    **dict.fromkeys((301, 302, 303, 307, 308), Redirected),
    **dict.fromkeys((401, 403), Denied),
    **dict.fromkeys((408, 504), TimedOut),
    **dict.fromkeys((429, 502, 503), Overloaded),
    413: Rejected,
}


def segment(name: str) -> str:
    """As one part of a path, whatever it holds."""
    return quote(name, safe="")


class Client:
    def __init__(self, session: aiohttp.ClientSession, base: URL, timer: Timer, read_error: ErrorReader) -> None:
        self._session = session
        self._base = str(base).rstrip("/")
        self._timer = timer
        self._read_error = read_error

    async def call(self, method: str, path: str, shape: type[Shape], permit: Permit, body: object = None) -> Shape:
        """`path` is sent as it is. A reply of another shape is an error, so that it never passes for an empty one."""
        if not permit():
            raise NotPermitted
        try:
            with self._timer.call():
                status, content = await self._exchange(method, URL(self._base + path, encoded=True), body)
        except TimeoutError:
            raise TimedOut from None
        except (aiohttp.ClientError, OSError) as error:
            raise Failed from error
        if status != 200:
            known = _BY_STATUS.get(status)
            raise known() if known else self._read_error(status, content) or ForeignReply()
        try:
            return shape.model_validate_json(content, strict=True)
        except ValidationError:
            raise ForeignReply from None

    async def _exchange(self, method: str, url: URL, body: object) -> tuple[int, bytes]:
        async with self._session.request(method, url, json=body, allow_redirects=False) as reply:
            content = bytearray()
            async for chunk in reply.content.iter_any():
                content += chunk
                if len(content) > LONGEST_REPLY:
                    raise TooLarge
            return reply.status, bytes(content)


@asynccontextmanager
async def open_client(base: URL, context: Context, key_header: str, read_error: ErrorReader) -> AsyncIterator[Client]:
    headers = {"User-Agent": "reconciler"} | ({key_header: context.key.get_secret_value()} if context.key else {})
    # aiohttp's own `trust_env` would start a thread for each request, and send the logins in .netrc.
    proxy = None if proxy_bypass(base.authority) else getproxies().get(base.scheme)
    async with aiohttp.ClientSession(
        headers=headers, proxy=proxy, timeout=aiohttp.ClientTimeout(), cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield Client(session, base, context.timer, read_error)
