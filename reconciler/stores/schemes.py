"""What is known of each kind of store without importing it, by the schemes of its URLs."""

from typing import NamedTuple


class Scheme(NamedTuple):
    # The folder in reconciler/stores/ that has its module `kind`.
    kind: str
    example: str
    # What its URL may have after the `?`. With None the kind judges that, and the URL may hold a login.
    options: tuple[str, ...] | None = ()
    has_vectors: bool = False
    # The extra of this package that installs its client.
    extra: str | None = None


_AZURE = Scheme("azure", "azure+https://account.blob.core.windows.net/container/prefix/", extra="azure")
_CHROMA = Scheme("chroma", "chroma+http://host:8000", ("tenant", "database"), has_vectors=True)
_QDRANT = Scheme("qdrant", "qdrant+https://host:6333", has_vectors=True)

SCHEMES = {
    "file": Scheme("local", "file:///srv/media"),
    "s3": Scheme("s3", "s3://bucket/prefix/", ("endpoint", "profile", "versions", "confirm")),
    "azure+https": _AZURE,
    "azure+http": _AZURE,
    "chroma+https": _CHROMA,
    "chroma+http": _CHROMA,
    "qdrant+https": _QDRANT,
    "qdrant+http": _QDRANT,
    "postgresql": Scheme("postgresql", "postgresql://user@host:5432/database", None, has_vectors=True),
}


def scheme_of(url: str) -> Scheme:
    return SCHEMES[url.partition("://")[0]]
