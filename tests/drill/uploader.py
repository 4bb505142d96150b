"""What every host's writer does before it writes a row."""

import math
import os
import uuid

from tests.support.uploads import upload

NAMES = ("report.pdf", "보고서 (최종).pdf", "a+b #1.pdf", "100%.pdf", "old report.pdf", "c++.pdf")
SYLLABLES = [chr(code) for code in range(ord("가"), ord("힣") + 1)]


def is_key(object):
    """An object is a key of the bucket or else a path on the volume."""
    return object.startswith("uploads/")


def create_files(paths):
    for folder in set(map(os.path.dirname, paths)):
        os.makedirs(folder, exist_ok=True)
    for path in paths:
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o644))


class Uploader:
    # Its methods that the operator uses as it uses a barrier. Each returns counts to report.
    own_stops = ()

    def __init__(self, random, site, bucket, plan):
        self.random, self.bucket, self.plan = random, bucket, plan
        self.site, self.volume, self.root, self.vectors = site, site.volume, site.mount, site.vectors
        self.cycles = self.deletes = 0

    def new_id(self):
        """The ids of one cycle lie together, so that writing to an index does not get dearer as that grows."""
        return uuid.UUID(int=self.cycles << 108 | self.random.getrandbits(108))

    def wants_slow_row(self):
        """Ever rarer, so that a long drill does not spend its time asleep."""
        return math.isqrt(self.cycles) ** 2 == self.cycles

    def common(self, name):
        """A name for many objects, which changes so that a survey of its namesakes does not get ever longer."""
        return f"{name}{self.deletes // self.plan.deletes_per_name}"

    def new_object(self):
        """Mostly a name as the host makes it, else one of Hangul letters only, or one of many namesakes."""
        kind, unique = self.random.random(), self.random.randbytes(16).hex()
        if kind < self.plan.namesake_share:
            name = f"{unique}/{self.common('scan')}.pdf"
        elif kind < 0.8:
            name = f"{unique}_{self.random.choice(NAMES)}"
        else:
            name = "".join(self.random.choices(SYLLABLES, k=8)) + self.random.choice(["", ".pdf"])
        # The cleanup reads the folder of a file that is missing, so no folder may keep growing.
        if self.deletes >= self.plan.deletes_per_name:
            name = f"{self.common('part')}/{name}"
        return f"uploads/{name}" if self.random.random() < self.plan.s3_share else name

    async def new_objects(self, count):
        await self.store(objects := [self.new_object() for _ in range(count)])
        return objects

    async def store(self, objects):
        if keys := list(filter(is_key, objects)):
            await upload(self.bucket, keys)
        create_files([f"{self.volume}/{object}" for object in objects if not is_key(object)])
