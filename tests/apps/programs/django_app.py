"""A small Django project. `create` makes empty tables; `delete` deletes in every way and prints what it did."""

import json
import os
import sys

import django
from django.conf import settings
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
    STORAGES={"default": storage},
    MEDIA_ROOT=os.environ["MEDIA_ROOT"],
    INSTALLED_APPS=["library", *os.environ.get("EXTRA_APPS", "").split()],
)
django.setup()

from library import deletes  # noqa: E402

for command in sys.argv[1:]:
    if command == "create":
        deletes.create_tables()
    else:
        print(json.dumps(deletes.delete_in_every_way()))
