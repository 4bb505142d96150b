"""/metrics, /healthz and /readyz. None of them queries anything."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from reconciler.errors import ReconcilerError
from reconciler.telemetry.health import Health
from reconciler.telemetry.logs import log
from reconciler.telemetry.metrics import Metrics


def _probe(problem: Callable[[], str | None]) -> Handler:
    async def answer(_request: web.Request) -> web.Response:
        text = problem()
        return web.Response(status=503 if text else 200, text=f"{text or 'ok'}\n")

    return answer


@asynccontextmanager
async def serve(host: str, port: int, metrics: Metrics, health: Health) -> AsyncIterator[None]:
    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler(metrics.registry))
    app.router.add_get("/healthz", _probe(health.why_not_alive))
    app.router.add_get("/readyz", _probe(health.why_not_ready))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError:
            raise ReconcilerError(
                f"cannot listen on port {port}: it is taken, or the address is not this machine's. "
                "Check RECONCILER_HTTP_HOST and RECONCILER_HTTP_PORT."
            ) from None
        log.info("listening", port=runner.addresses[0][1])
        yield
    finally:
        await runner.cleanup()
