from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("wagtailcore", "0094_alter_page_locale"),)
    operations = (
        migrations.CreateModel(
            "HomePage",
            [
                (
                    "page_ptr",
                    models.OneToOneField("wagtailcore.page", models.CASCADE, parent_link=True, primary_key=True),
                ),
                ("brochure", models.FileField(upload_to="brochures/", blank=True)),
            ],
            bases=("wagtailcore.page",),
        ),
    )
