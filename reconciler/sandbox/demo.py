"""What `reconciler demo` tells. Every figure in it is read from the database or the disk."""

from reconciler.postgres.connection import connect
from reconciler.sandbox import model_story, nodease_story
from reconciler.sandbox.postgres import Postgres

_STORIES = (
    ("application", "1. Any application, with this model", model_story.tell),
    ("nodease", "\n2. Nodease, where a delete also hides at once, is audited and can be undone", nodease_story.tell),
)


async def tell(postgres: Postgres) -> None:
    # A database has one host, so each story gets its own.
    for name, title, story in _STORIES:
        print(f"{title}\n", flush=True)
        async with connect(postgres.url()) as connection:
            await connection.execute(f"CREATE DATABASE {name}")
        await story(postgres.url(name), postgres.folder / name)
