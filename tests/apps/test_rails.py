import pytest

from tests.apps.reader import Reader
from tests.apps.rig import Case, Part, stepped
from tests.support import servers
from tests.support.docs import ROOT


@pytest.mark.apps
@pytest.mark.timeout(900)
def test_active_storage_leaks_nothing_and_loses_nothing_by_following_the_docs(rig, table, wheel):
    def part(kind, name):
        if kind == "file":
            return rig.file(name)
        query = "SELECT FROM active_storage_blobs WHERE key = %s"
        return Part(kind, name, lambda: bool(rig.db.execute(query, [name]).fetchall()))

    variables = {"DATABASE_URL": rig.dsn, "FOLDER": rig.folder, "UPLOADS": rig.uploads}
    if rig.bucket:
        variables |= {"BUCKET": rig.bucket.name, "ENDPOINT": rig.bucket.endpoint}
    reader = Reader(rig, wheel, "rails")
    with stepped(servers.program("ruby", "ruby"), ROOT / "tests/apps/programs/rails_app.rb", **variables) as step:
        cases = [Case(title, *([part(*each) for each in group] for group in groups)) for title, *groups in step()]
        drafted = rig.reconciler("model", "draft")
        reader.follow(0, 2 if rig.bucket else 1, 3)
        reader.shell("reconciler policy set --grace 0s")
        for case in cases:
            case.assert_whole()

        step()
        table.measure("Alone", cases)
        reader.shell("reconciler run --once")
        table.measure("With reconciler", cases)
        reader.sweep()
        table.measure("After a sweep", cases)
        step()
    table.check("Rails", "Alone", "With reconciler", "After a sweep")
    reader.assert_all_is_well()
    rig.assert_drafted(drafted, reader.model.read_text())
