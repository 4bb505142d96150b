"""Each case yields the files that should go and those that must stay, and then deletes."""

import io
import uuid

import PIL.Image
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.core.files.images import ImageFile
from django.core.files.storage import default_storage
from django.db import connection
from wagtail.documents.models import Document
from wagtail.images.models import Image
from wagtail.models import Page, UploadedFile
from wagtail.users.models import UserProfile

from home.models import HomePage


def text():
    return ContentFile(b"text", name=f"보고서-{uuid.uuid4().hex[:8]}.txt")


def picture():
    PIL.Image.new("RGB", (8, 8)).save(content := io.BytesIO(), "PNG")
    return ImageFile(content, name=f"{uuid.uuid4().hex[:8]}.png")


def image():
    """With its file and those of two renditions."""
    row = Image.objects.create(title="Picture", file=picture())
    return row, [row.file, *(row.get_rendition(f"width-{width}").file for width in (2, 4))]


def document():
    return Document.objects.create(title="Report", file=text())


def profile():
    return UserProfile.objects.create(user=User.objects.create(username=uuid.uuid4().hex), avatar=picture())


def page():
    """With the files of an earlier revision, of the published one and of a draft."""
    row = Page.get_first_root_node().add_child(instance=HomePage(title=uuid.uuid4().hex))
    names = [default_storage.save(f"brochures/{text().name}", text()) for _ in range(3)]
    for name in names:
        row.brochure = name
        revision = row.save_revision()
        if name != names[-1]:
            revision.publish()
        row.refresh_from_db()
    return row, names


def an_image():
    row, files = image()
    yield "An image", files, image()[1]
    row.delete()


def a_document():
    row = document()
    yield "A document", [row.file], [document().file]
    row.delete()


def a_user():
    row = profile()
    yield "A user with an avatar", [row.avatar], [profile().avatar]
    row.user.delete()


def replacement():
    row, new = document(), default_storage.save(f"documents/{text().name}", text())
    yield "`save()` with another file", [row.file], [new]
    row.file = new
    row.save()


def raw_sql():
    row, files = image()
    yield "An image and its renditions, in SQL", files, []
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM wagtailimages_rendition WHERE image_id = %s", [row.pk])
        cursor.execute("DELETE FROM wagtailimages_image WHERE id = %s", [row.pk])


def unfinished_upload():
    goes, stays = (UploadedFile.objects.create(file=text()) for _ in range(2))
    yield "The row of an unfinished upload", [goes.file], [stays.file]
    goes.delete()


def a_page():
    row, names = page()
    yield "A page with a file field", names, page()[1]
    row.delete()


def publication():
    row, names = page()
    yield "A page's file, which a revision still names", [], names
    row.get_latest_revision().publish()


def old_revision():
    row, names = page()
    yield "An old revision", names[:1], names[1:]
    row.revisions.earliest("id").delete()


def copied_page():
    row, names = page()
    row.copy(update_attrs={"slug": uuid.uuid4().hex})
    yield "A page that has been copied", [], names
    row.delete()


CASES = [
    *(an_image, a_document, a_user, replacement, raw_sql, unfinished_upload),
    *(a_page, publication, old_revision, copied_page),
]
