"""How each kind of store joins the suite: a class that sees the store from outside, and a line in KINDS.

A class gets `fixture`, which gives any fixture by its name, and configures a trusted store in the world. A name that
ends in a slash is put there as a folder.
"""

from urllib.parse import quote

from reconciler.stores.local.address import MARKER
from tests.support.azurite import ACCOUNT


class OnVolume:
    name = "local"
    folder = ""

    def __init__(self, world, fixture):
        self.root = world.root
        (self.root / MARKER).touch()
        # The settings under which the store cannot be reached.
        self.away = {"local_root": str(self.root / "absent")}

    def put(self, *names):
        for name in names:
            (self.root / name.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
            (self.root / name).touch()

    def names(self):
        names = (str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file())
        return {name for name in names if not name.startswith(".reconciler-")}

    def spellings(self, name):
        return [f"{self.root}/{name}", name, f"{self.root}//./{name}"]


class InBucket:
    name = "s3"
    folder = "uploads/u1/"

    def __init__(self, world, fixture):
        self.bucket = fixture("bucket")
        self.away = {"s3_bucket": f"{self.bucket.name}-absent"}

    def put(self, *names):
        self.bucket.put(*(self.folder + name for name in names))

    def names(self):
        return {key.removeprefix(self.folder) for key in self.bucket.keys()}  # noqa: SIM118

    def spellings(self, name):
        key, bucket = self.folder + name, self.bucket.name
        encoded = self.bucket.url(key).split("/", 3)[3]
        return [
            self.bucket.url(key),
            key,
            f"https://{bucket}.s3.amazonaws.com/{encoded}",
            f"https://s3.ap-northeast-2.amazonaws.com/{bucket}/{encoded}",
            f"s3://{bucket}/{encoded}",
            *([] if "?" in key else [f"https://{bucket}.s3.ap-northeast-2.amazonaws.com/{key}"]),
        ]


class InVersionedBucket(InBucket):
    def __init__(self, world, fixture):
        super().__init__(world, fixture)
        self.bucket.set_versioning()


class InContainer:
    name = "blobs"
    folder = "uploads/u1/"

    def __init__(self, world, fixture):
        self.container = fixture("trusted_container")
        self.away = {"store_blobs_url": self.container.url().replace("/uploads/", "-absent/uploads/")}

    def put(self, *names):
        self.container.put(*(self.folder + name for name in names))

    def names(self):
        return {name.removeprefix(self.folder) for name in self.container.names()}

    def spellings(self, name):
        plain, container = self.folder + name, self.container.name
        encoded = quote(plain)
        return [
            f"{self.container.endpoint}/{ACCOUNT}/{container}/{encoded}",
            f"https://{ACCOUNT}.blob.core.windows.net/{container}/{encoded}",
            f"https://{ACCOUNT}.blob.core.windows.net/{container}/{encoded}?{self.container.sas('r')}",
            f"wasbs://{container}@{ACCOUNT}.blob.core.windows.net/{encoded}",
            *([] if "?" in plain else [f"abfss://{container}@{ACCOUNT}.dfs.core.windows.net/{plain}"]),
        ]


KINDS = {"file": OnVolume, "s3": InBucket, "s3 versioned": InVersionedBucket, "azure": InContainer}
