"""A store's URL. It says everything itself, because the PG* variables are the main database's."""

import os
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Self
from urllib.parse import unquote

from reconciler.errors import UsageError
from reconciler.postgres.url import DatabaseUrl, Route
from reconciler.setting_names import store_variable

OUR_SCHEMA = "knowledge_lifecycle"

# The driver takes these variables for whichever of their options a URL leaves out, and cannot be told not to.
_INHERITED = {
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcrl": "PGSSLCRL",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "sslnegotiation": "PGSSLNEGOTIATION",
    "ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION",
    "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
}


@dataclass(frozen=True, repr=False)
class DatabaseAddress:
    name: str
    route: Route
    database: str
    schema: str
    # None if the URL's own `passfile` has it.
    password: str | None

    @classmethod
    def parse(cls, name: str, text: str) -> Self:
        setting = store_variable(name)
        url = DatabaseUrl.parse(text)
        schema = url.options.pop("schema", "public")
        route = Route.of(str(url), setting, variables={})
        options = DatabaseUrl.parse(route.dsn).options
        user, _, password = url.login.partition(":")
        database = unquote(url.path[1:]) or options.get("dbname", "")
        if not (database and (user or "user" in options) and all(host for host, _ in route.addresses)):
            raise UsageError(f"{setting}: must name a user, a host and a database, as in postgresql://user@host/name")
        if schema in (OUR_SCHEMA, "information_schema") or schema.startswith("pg_"):
            raise UsageError(f"{setting}: schema must be one of the application's")
        if "search_path" in options or "search_path" in options.get("options", ""):
            raise UsageError(f"{setting}: tables are not found by search_path: name their schema with ?schema=")
        _refuse_inherited(setting, options)
        route = replace(route, addresses=[(host, port or 5432) for host, port in route.addresses])
        # An empty password keeps the driver from sending PGPASSWORD to this server.
        fallback = None if "passfile" in options and not os.environ.get("PGPASSWORD") else ""
        return cls(name, route, database, schema, unquote(password) or options.get("password", fallback))

    def fingerprint(self, text: str) -> str:
        hosts = sorted(f"{str(host).lower()}:{port}" for host, port in self.route.addresses)
        return sha256(ascii(["postgresql", hosts, self.database, self.schema, text]).encode()).hexdigest()


def _refuse_inherited(setting: str, options: dict[str, str]) -> None:
    without_tls = options.get("sslmode") == "disable"
    for option, variable in _INHERITED.items():
        if os.environ.get(variable) and option not in options and (not without_tls or option == "sslnegotiation"):
            raise UsageError(
                f"{setting}: {variable} would apply to this store too. Give this URL its own {option}, "
                "or move that option into RECONCILER_DATABASE_URL"
            )
