"""`doctor`'s sample of the `vectors` rules, which shows a wrong store or key before any delete does."""

from collections.abc import Iterator

from reconciler.errors import ReconcilerError
from reconciler.finding import Finding
from reconciler.hosts.model import check, identities
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.install import stored_source
from reconciler.hosts.model.mistakes import printable
from reconciler.hosts.model.objects import Objects
from reconciler.hosts.model.resolve import resolve
from reconciler.hosts.model.rules import Model, vectors_trial
from reconciler.hosts.model.rules.rule import Reach
from reconciler.hosts.model.rules.vectors import VectorsRule
from reconciler.hosts.model.sampling import sampling
from reconciler.postgres.connection import Connection
from reconciler.postgres.long_reads import giving_way
from reconciler.settings import Settings
from reconciler.stores.stores import Stores

_CHECK = "vectors"


async def examine(settings: Settings, stores: Stores, size: int) -> list[Finding]:
    async def look(connection: Connection) -> list[Finding]:
        if not await identities.can_read(connection, "declared_model"):
            return []
        source = await stored_source(connection)
        async with sampling(connection, check.SECONDS) as sampler:
            model = await resolve(connection, source, strict=False)
            findings: list[Finding] = []
            for rule in model.of(VectorsRule):
                sampler.relation(rule.table).deleted_when = rule.table.deleted_when
                reach, cautions = await vectors_trial.trial(rule, Objects(stores, sampler), size)
                findings += _findings(model, reach, cautions)
            return findings + [
                Finding(_CHECK, "skipped", f"Not examined: {printable(subject)}, because {cause}.")
                for subject, cause in sampler.skipped.items()
            ]

    try:
        return await giving_way(settings.dsn, look, settings.database_timeout_seconds, primary=False)
    except ReconcilerError:
        # Other findings say what is wrong with the database or the model.
        return [Finding(_CHECK, "skipped", "The rules cannot be sampled.")]


def _findings(model: Model, reach: Reach, cautions: list[Caution]) -> Iterator[Finding]:
    open_ones = [each for each in cautions if each.ignore not in model.ignore]
    for each in open_ones:
        steps = [each.answer, *each.lines, "Then run `reconciler migrate --model FILE`."]
        fix = "\n".join(steps) if each.ignore else None
        removes_nothing = each.kind != "foreign_key" and (each.ignore or reach.found is None)
        yield Finding(_CHECK, "problem" if removes_nothing else "warning", f"{reach.rule}: {each.detail}", fix)
    if reach.sampled is not None and reach.found is not None and not open_ones:
        detail = f"{reach.rule}: {reach.found} of {reach.sampled} sampled rows lead to vectors."
        yield Finding(_CHECK, "ok", detail, None, {"sampled": reach.sampled, "found": reach.found})
