"""A TCP proxy on loopback in front of PostgreSQL, for lost replies, silence and failover."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit


def _in_query(step):
    return f".run_{step}(".encode()


class TcpProxy:
    def __init__(self, dsn):
        self.target = urlsplit(dsn)
        self.silent = False
        self._trap = None
        self._links = set()
        self._sent = bytearray()

    def calls_of(self, step):
        return self._sent.count(_in_query(step)) // 2

    def before_reply_to(self, step, action):
        """Once, when the server has committed this step: runs `action()`, and drops the link if that is true."""
        self._trap = (_in_query(step), action)

    async def serve(self, client_reader, client_writer):
        self._links.add(asyncio.current_task())
        # A call takes two round trips, each with the query, and the second one runs it.
        parsed, armed = [], []

        async def pump(reader, writer, to_server):
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    if self.silent:
                        await asyncio.Event().wait()
                    if to_server:
                        self._sent += data
                    if to_server and self._trap and self._trap[0] in data:
                        parsed.append(self._trap[1])
                        self._trap = None
                    elif to_server and parsed:
                        armed.append(parsed.pop())
                    elif not to_server and armed and armed.pop()():
                        break
                    writer.write(data)
                    await writer.drain()
            client_writer.close()
            writer.close()

        with suppress(OSError, asyncio.CancelledError):
            reader, writer = await asyncio.open_connection(self.target.hostname, self.target.port)
            try:
                await asyncio.gather(pump(client_reader, writer, True), pump(reader, client_writer, False))
            finally:
                writer.close()
        client_writer.close()


@asynccontextmanager
async def tcp_proxy(dsn):
    proxy = TcpProxy(dsn)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    proxy.dsn = dsn.replace(f":{proxy.target.port}/", f":{server.sockets[0].getsockname()[1]}/")
    try:
        yield proxy
    finally:
        server.close()
        for link in proxy._links:
            link.cancel()
