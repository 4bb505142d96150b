"""The host for any application, whose model says what its rows own."""

from reconciler.engine.worker import Worker
from reconciler.errors import UsageError
from reconciler.hosts.model import commands, migrate, verify
from reconciler.hosts.model.chores import ModelChores
from reconciler.hosts.model.doctor import ModelExamination
from reconciler.hosts.model.install import CompiledModel, host_for, stored_source
from reconciler.hosts.model.resolve import resolve
from reconciler.hosts.model.schema import MODEL
from reconciler.hosts.model.stores import Use, lacks
from reconciler.hosts.protocol import Chores, Commands, Examination, Host, Installer, Terms, Verifier
from reconciler.journal.faults import NOT_WITH_A_MODEL
from reconciler.journal.location import Location
from reconciler.postgres.connection import Connection
from reconciler.reasons import Action, EventType, Reason
from reconciler.settings import Settings
from reconciler.telemetry.logs import log

# A captured row is gone for good, so there is no target to be wrong about and nothing to cancel. No other
# program writes to its events.
_NEVER = (
    Reason.EVENT_MALFORMED,
    Reason.ORGANIZATION_MISMATCH,
    Reason.LIVE_DOCUMENT,
    Reason.TARGET_MISSING,
    Reason.OTHER,
)


class Model(Host):
    schema = MODEL
    installer: Installer = migrate
    commands: Commands = commands
    verifier: Verifier = verify
    has_undo = False
    terms = Terms(
        title="a model",
        event_types={EventType.ROWS: "Events"},
        reasons=[reason for reason in Reason if reason not in _NEVER and reason.action is not Action.CANCEL],
        metrics=("rows_deleted", "vectors_deleted", "collections_dropped", "rules_in_review"),
        receipt={
            "rows_deleted": "{n} row{s} deleted",
            "rows_linked": "{n} row{s} kept, still linked",
            "rows_mentioned": "{n} row{s} kept, still mentioned",
            "vectors_deleted": "{n} vector{s} deleted",
            "collections_dropped": "{n} collection{s} dropped",
            "still_owned": "{n} item{s} kept, still owned by a live row",
            "items_skipped": "{n} item{s} skipped, under a rule that has left the model",
            "objects_deleted": "{n} object{s} deleted",
            "objects_missing": "{n} object{s} already gone",
            "objects_shared": "{n} object{s} kept, named by a live row or under `keep`",
            "objects_version_kept": "{n} object{s} deleted, with old versions kept by the store",
            "objects_abandoned": "{n} object{s} left in place, abandoned by an operator",
        },
        unit="rows",
        triggers="triggers",
        actor="the database login",
        dependents="Dependent rows",
        not_covered="Whatever the model does not declare. Rows that the application deleted itself, also by a cascade, "
        "have proofs of their own.",
    )

    async def require_stores(self, worker: Worker) -> None:
        used = [Use(**row) for row in await worker.queue.call("stores_in_use")]
        lacking = list(lacks(used, worker.settings))
        if not worker.settings.stores and any(each.is_usual for each in lacking):
            worker.settings.require_store()
        for lack in lacking:
            log.warning("store_not_configured", store=lack.use.name, remedy=lack.fix)

    def chores(self, worker: Worker, journal: Location | None) -> Chores:
        if journal:
            raise UsageError(NOT_WITH_A_MODEL)
        return ModelChores(worker)

    def examination(self, connection: Connection, settings: Settings) -> Examination:
        return ModelExamination(connection, settings)

    async def rules_to_sweep(self, connection: Connection, settings: Settings) -> CompiledModel:
        return await host_for(connection, await resolve(connection, await stored_source(connection)))
