"""What every host's writer does before it writes a row."""

import uuid

from tests.support.uploads import upload

NAMES = ("report.pdf", "보고서 (최종).pdf", "a+b #1.pdf", "100%.pdf", "old report.pdf", "c++.pdf")
SYLLABLES = [chr(code) for code in range(ord("가"), ord("힣") + 1)]


class Uploader:
    """An object is a key of the bucket if it starts with uploads/, and else a path on the volume."""

    def __init__(self, random, volume, root, bucket):
        self.random, self.volume, self.root, self.bucket = random, volume, root, bucket

    def new_id(self):
        return uuid.UUID(int=self.random.getrandbits(128))

    def new_object(self):
        """Mostly a name as the host makes it, else one of Hangul letters only, or one of many namesakes."""
        usual = f"{self.new_id().hex}_{self.random.choice(NAMES)}"
        hangul = "".join(self.random.choices(SYLLABLES, k=8)) + self.random.choice(["", ".pdf"])
        [name] = self.random.choices([usual, hangul, f"{self.new_id().hex}/scan.pdf"], [6, 2, 2])
        return f"uploads/{name}" if self.random.random() < 0.25 else name

    async def new_objects(self, count):
        objects = [self.new_object() for _ in range(count)]
        await upload(self.bucket, [object for object in objects if object.startswith("uploads/")])
        for object in objects:
            if not object.startswith("uploads/"):
                (self.volume / object).parent.mkdir(exist_ok=True)
                (self.volume / object).touch()
        return objects
