"""Each case yields the files that should go and those that must stay, and then deletes."""

import uuid

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction

from library.models import DEFAULT_PICTURE, Author, Document


def upload():
    return ContentFile(b"text", name=f"보고서-{uuid.uuid4().hex[:8]}.txt")


def author():
    return Author.objects.create(picture=upload())


def document(owner=None):
    return Document.objects.create(author=owner or author(), file=upload())


def instance():
    row = document()
    yield "`delete()` on an instance", [row.file], [document(row.author).file, row.author.picture]
    row.delete()


def queryset():
    owner = author()
    Document.objects.create(author=owner)
    yield "`delete()` on a queryset", [document(owner).file for _ in range(3)], [owner.picture]
    Document.objects.filter(author=owner).delete()


def cascade():
    row = document()
    yield "A cascade from the parent", [row.file, row.author.picture], [document().file]
    row.author.delete()


def replacement():
    row = document()
    new = default_storage.save(f"documents/{upload().name}", upload())
    yield "`save()` with another file", [row.file], [new]
    row.file = new
    row.save()


def update():
    row = document()
    yield "`update()` that clears the field", [row.file], [row.author.picture]
    Document.objects.filter(pk=row.pk).update(file="")


def raw_sql():
    row = document()
    yield "`DELETE` in raw SQL", [row.file], [row.author.picture]
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM library_document WHERE id = %s", [row.pk])


def shared():
    row = document()
    Document.objects.create(author=row.author, file=row.file.name)
    yield "One of two rows that share a file", [], [row.file]
    row.delete()


def shared_between_tables():
    row = document()
    Author.objects.create(picture=row.file.name)
    yield "A row whose file another table names", [], [row.file]
    row.delete()


def default_picture():
    if not default_storage.exists(DEFAULT_PICTURE):
        default_storage.save(DEFAULT_PICTURE, upload())
    row = Author.objects.create()
    yield "The last row with the default picture", [], [DEFAULT_PICTURE]
    row.delete()


def rollback():
    row = document()
    yield "A delete that is rolled back", [], [row.file]
    with transaction.atomic():
        row.delete()
        transaction.set_rollback(True)


CASES = [
    *(instance, queryset, cascade, replacement, update, raw_sql),
    *(shared, shared_between_tables, default_picture, rollback),
]


def create_tables():
    with connection.schema_editor() as editor:
        editor.execute("DROP TABLE IF EXISTS library_document, library_author")
        editor.create_model(Author)
        editor.create_model(Document)


def delete_in_every_way():
    done = []
    for case in CASES:
        for title, *files in case():
            goes, stays = ([str(file) for file in group] for group in files)
            assert all(map(default_storage.exists, goes + stays)), title
            done.append((title, goes, stays))
    return done
