import json

from tests.apps.rig import Case


def test_django_loses_every_released_file_and_no_other(rig, table):
    storage = {"MEDIA_ROOT": rig.uploads}
    if rig.bucket:
        storage |= {"BUCKET": rig.bucket.name, "ENDPOINT": rig.bucket.endpoint}

    def django(*commands, **variables):
        done = json.loads(rig.program("django", *commands, **storage, **variables))
        return [Case(title, [*map(rig.file, goes)], [*map(rig.file, stays)]) for title, goes, stays in done]

    table.measure("With django-cleanup", django("create", "delete", "create", EXTRA_APPS="django_cleanup"))
    rig.install_example("django")
    cases = django("delete")
    table.measure("Alone", cases)
    rig.reconciler("run", "--once")
    table.measure("With reconciler", cases)
    table.check("Django", "Alone", "With django-cleanup", "With reconciler")
