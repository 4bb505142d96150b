"""Puts a store together from a kind's requests, and examines it for `doctor`."""

from collections.abc import AsyncIterator

from reconciler.finding import Finding
from reconciler.setting_names import naming
from reconciler.stores.calls import Outage
from reconciler.stores.rest.address import RestAddress
from reconciler.stores.rest.records import RestRecords
from reconciler.stores.rest.server import Server
from reconciler.stores.store import RecordStore


class RestAdmin:
    def __init__(self, records: RestRecords, title: str, setting: str) -> None:
        self._records = records
        self._title = title
        self._setting = setting

    async def examine(self) -> AsyncIterator[Finding]:
        check = self._title.lower()
        try:
            names = await anext(self._records.collections())
        except Outage as outage:
            yield outage.finding(check, naming(self._setting, outage.reason.remedy))
            return
        if names:
            yield Finding(check, "ok", f"{self._title} answers, and has collections.")
        else:
            fix = f"If the application has stored vectors, correct {self._setting}."
            yield Finding(check, "warning", f"{self._title} answers, but has no collection.", fix)


def assemble(address: RestAddress, server: Server, setting: str) -> RecordStore:
    records = RestRecords(server)
    return RecordStore(address, records, RestAdmin(records, server.title, setting), records.probe)
