from django.db import models
from wagtail.models import Page


class HomePage(Page):
    brochure = models.FileField(upload_to="brochures/", blank=True)
