"""What capture adds to Django's `delete()` and `save()`, each with its commit."""

import json
from statistics import median

from benchmarks.figures import overhead
from reconciler.schema.migrate import migrate
from reconciler.settings import Settings
from tests.apps.rig import installed, run
from tests.support.docs import ROOT, page
from tests.support.process import environment

_PROGRAMS = ROOT / "tests/apps/programs"
_CALLS = 1000


async def django(rig, repeats):
    """A database with the example model and one without take turns call by call, so that both meet the same machine."""
    python, calls = installed("django"), repeats * rig.size(_CALLS)
    without = rig.postgres.url("without")
    variables = environment({"DATABASE": without, "MEDIA_ROOT": rig.root, "PYTHONPATH": _PROGRAMS})
    async with rig.copy("template0", "without") as db:
        run(python, _PROGRAMS / "django_app.py", "create", env=variables)
        await db.execute(
            f"""INSERT INTO library_author (picture) SELECT '' FROM generate_series(1, 100);
                INSERT INTO library_document (author_id, file)
                SELECT 1 + n % 100, 'documents/' || gen_random_uuid() || '.pdf'
                FROM generate_series(1, {max(rig.size(20_000), 2 * calls)}) n"""
        )
        await db.execute("VACUUM (ANALYZE, FREEZE)")
    async with rig.copy("without") as db:
        await migrate(Settings(database_url=rig.dsn), lambda _: None, page("examples/django.toml"))
        await rig.settle(db)
        output = run(python, "-m", "benchmarks.django_app", calls, rig.dsn, without, env=variables, cwd=ROOT)
        assert await db.fetchval("SELECT rows FROM knowledge_lifecycle.host_untaken()") == calls, (
            "each delete is captured"
        )
    for kind, times in json.loads(output).items():
        yield f"Django {kind}", overhead(_medians(times[rig.dsn], repeats), _medians(times[without], repeats))


def _medians(times, repeats):
    calls = len(times) // repeats
    return [median(times[start : start + calls]) for start in range(0, len(times), calls)]
