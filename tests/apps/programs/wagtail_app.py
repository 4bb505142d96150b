"""A small Wagtail site. It prints its cases and then deletes. After each step it prints an empty line, and waits."""

import json
import os

import django
from django.conf import settings
from django.core.management import call_command
from psycopg.conninfo import conninfo_to_dict

if bucket := os.environ.get("BUCKET"):
    options = {"bucket_name": bucket, "endpoint_url": os.environ["ENDPOINT"]}
    storage = {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}
else:
    storage = {"BACKEND": "django.core.files.storage.FileSystemStorage"}
database = conninfo_to_dict(os.environ["DATABASE"])
settings.configure(
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": database.pop("dbname"), "OPTIONS": database}
    },
    STORAGES={"default": storage, "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"}},
    MEDIA_ROOT=os.environ["MEDIA_ROOT"],
    STATIC_URL="/static/",
    SECRET_KEY="test",
    ROOT_URLCONF="wagtail.urls",
    WAGTAIL_ENABLE_UPDATE_CHECK=False,
    INSTALLED_APPS=[
        *(f"wagtail.{name}" for name in ("users", "documents", "images", "search", "admin")),
        *(f"django.contrib.{name}" for name in ("auth", "contenttypes", "postgres")),
        *("wagtail", "taggit", "home"),
    ],
)
django.setup()

from home import deletes  # noqa: E402

call_command("migrate", verbosity=0)

scripts = [case() for case in deletes.CASES]
for title, *groups in map(next, scripts):
    print(json.dumps([title, *([str(file) for file in group] for group in groups)]))
input("\n")
for script in scripts:
    next(script, None)
input("\n")
