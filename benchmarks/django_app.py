"""Times Django's calls on several databases: python -m benchmarks.django_app CALLS URL..., in Django's environment.

Prints, as JSON, the milliseconds of every call, for each kind of call and each URL.
"""

import json
import sys
import time
from uuid import uuid4

import django
from django.apps import apps
from django.conf import settings
from psycopg.conninfo import conninfo_to_dict

from benchmarks.figures import in_turns


def _database(url):
    options = conninfo_to_dict(url)
    return {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}


def main(calls, urls):
    settings.configure(DATABASES={"default": {}} | {url: _database(url) for url in urls}, INSTALLED_APPS=["library"])
    django.setup()
    document = apps.get_model("library", "Document")
    kinds = {
        "`delete()`": lambda url, n: document.objects.using(url).get(id=1 + n).delete,
        "`save()` of an existing row": lambda url, n: document.objects.using(url).get(id=1 + calls + n).save,
        "`save()` of a new row": lambda url, n: document(author_id=1 + n % 100, file=f"documents/{uuid4()}.pdf").save,
    }
    times = {kind: {url: [] for url in urls} for kind in kinds}
    for kind, prepare in kinds.items():
        for n, url in in_turns(urls, calls):
            call, started = prepare(url, n), time.perf_counter()
            call(using=url)
            times[kind][url].append(1000 * (time.perf_counter() - started))
    print(json.dumps(times))


main(int(sys.argv[1]), sys.argv[2:])
