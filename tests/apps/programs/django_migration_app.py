"""Widens doc.path in a Django migration, with the recipe in the file that the argument names."""

import os
import runpy
import sys

import django
from django.conf import settings
from django.db import connection, migrations, models
from django.db.migrations.state import ModelState, ProjectState
from psycopg.conninfo import conninfo_to_dict

database = conninfo_to_dict(os.environ["DATABASE"])
settings.configure(
    DATABASES={
        "default": {"ENGINE": "django.db.backends.postgresql", "NAME": database.pop("dbname"), "OPTIONS": database}
    }
)
django.setup()

state = ProjectState()
fields = [("id", models.IntegerField(primary_key=True)), ("path", models.FileField(null=True))]
state.add_model(ModelState("shop", "Doc", fields, {"db_table": "doc"}))
migration = migrations.Migration("widen", "shop")
migration.operations = [
    runpy.run_path(sys.argv[1])["drop_reconciler_indexes"]("doc"),
    migrations.AlterField("Doc", "path", models.FileField(null=True, max_length=500)),
]
with connection.schema_editor() as editor:
    migration.apply(state, editor)
