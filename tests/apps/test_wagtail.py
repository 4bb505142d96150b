import pytest

from tests.apps.reader import Reader
from tests.apps.rig import Case, installed, stepped
from tests.support.docs import ROOT


@pytest.mark.apps
@pytest.mark.timeout(900)
def test_wagtail_leaks_nothing_and_loses_nothing_by_following_the_docs(rig, table, wheel):
    variables = {"DATABASE": rig.dsn, "MEDIA_ROOT": rig.uploads}
    if rig.bucket:
        variables |= {"BUCKET": rig.bucket.name, "ENDPOINT": rig.bucket.endpoint}
    reader = Reader(rig, wheel, "wagtail")
    with stepped(installed("wagtail"), ROOT / "tests/apps/programs/wagtail_app.py", **variables) as step:
        cases = [Case(title, [*map(rig.file, goes)], [*map(rig.file, stays)]) for title, goes, stays in step()]
        drafted = rig.reconciler("model", "draft")
        reader.follow(0, 2 if rig.bucket else 1)
        # The test's files are seconds old.
        reader.model.write_text(reader.model.read_text().replace('"5m"', '"0s"'))
        reader.follow(3)
        reader.shell("reconciler policy set --grace 0s")
        for case in cases:
            case.assert_whole()
        step()
    table.measure("Alone", cases)
    reader.shell("reconciler run --once")
    table.measure("With reconciler", cases)
    table.check("Wagtail", "Alone", "With reconciler")
    reader.assert_all_is_well()
    rig.assert_drafted(drafted, reader.model.read_text())
