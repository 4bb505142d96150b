from django.db import models

DEFAULT_PICTURE = "pictures/default.png"


class Author(models.Model):
    # An ImageField has the same column, and would need Pillow.
    picture = models.FileField(upload_to="pictures/", default=DEFAULT_PICTURE)


class Document(models.Model):
    author = models.ForeignKey(Author, on_delete=models.CASCADE)
    file = models.FileField(upload_to="documents/", blank=True)
