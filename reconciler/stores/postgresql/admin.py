"""What `doctor` says of the store's database: whether it answers, and whether the login can clean up in it."""

from collections.abc import AsyncIterator

from reconciler.errors import UsageError
from reconciler.finding import Finding
from reconciler.postgres.connection import explain
from reconciler.setting_names import store_variable
from reconciler.stores.calls import Outage, always
from reconciler.stores.postgresql.address import DatabaseAddress
from reconciler.stores.postgresql.catalog import Catalog
from reconciler.stores.postgresql.names import Templates
from reconciler.stores.postgresql.server import Refused, Server


class DatabaseAdmin:
    def __init__(self, address: DatabaseAddress, server: Server) -> None:
        self._address = address
        self._server = server

    async def examine(self) -> AsyncIterator[Finding]:
        try:
            async with self._server.transaction(always) as transaction:
                counts = await Catalog(self._address.schema, Templates()).rights(transaction)
        except Outage as outage:
            yield Finding("store", "problem", f"{outage.reason}: {self._cause(outage)}.", outage.reason.remedy)
            return
        except Refused as refused:
            yield Outage(refused.reason).finding("store")
            return
        yield Finding("store", "ok", f"It answers. Tables with a vector column: {counts['tables']:,}.", counts=counts)
        if counts["closed"]:
            detail = f"The login cannot read and delete every row in {counts['closed']:,} of those tables."
            fix = "Use their owner's login, or grant SELECT and DELETE. With row security, it also needs BYPASSRLS."
            yield Finding("store_rights", "warning", detail, fix)

    def _cause(self, outage: Outage) -> str:
        error, name = outage.__cause__, self._address.name
        if not error:
            return "the schema does not exist, or the server cannot work"
        if isinstance(error, UsageError):
            return str(error)
        if (sqlstate := getattr(error, "sqlstate", None)) == "28P01":
            return f"the database refused the password: check {store_variable(name, 'KEY')}"
        return explain(sqlstate, error).replace("RECONCILER_DATABASE_URL", store_variable(name))
