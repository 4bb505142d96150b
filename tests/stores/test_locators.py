import posixpath
from functools import partial
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.stores.endings import WHITE_SPACE, ended_with
from reconciler.stores.keys import ending_prefixes, name_prefixes, path_keys
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.readings import Presence, choose_reading
from reconciler.stores.spellings import other_spellings
from reconciler.stores.stores import parser_for

on_volume, in_bucket = partial(Locator, "local"), partial(Locator, "s3")
BOTH = parser_for(Settings(local_root="/app/uploads", s3_bucket="files", s3_endpoint_url="http://127.0.0.1:9000"))
WHOLE_BUCKET = parser_for(Settings(local_root="/app/uploads", s3_bucket="files", s3_prefix="/"))
ONLY_S3 = parser_for(Settings(s3_bucket="files"))
ONLY_VOLUME = parser_for(Settings(local_root="/app/uploads"))
BASES = (
    "https://files.s3.ap-northeast-2.amazonaws.com/",
    "https://files.s3.amazonaws.com/",
    "https://s3.ap-northeast-2.amazonaws.com/files/",
    "https://s3.amazonaws.com/files/",
    "HTTPS://Files.S3-us-west-2.amazonaws.com:443/",
    "http://127.0.0.1:9000/files/",
    "s3://files/",
)

_TRICKY = st.sampled_from(
    [*"%%%+#? .\\;:&=2255aF", "%20", "%25", "%2F", "%3F", "%41", "%2e", "..", "보고서", "\u1100\u1161"]
)
_ANY = st.characters(exclude_characters="/\0", exclude_categories=["Cs"])
names = st.lists(_TRICKY | _ANY, max_size=12).map(lambda pieces: "1_" + "".join(pieces))


def spellings(key):
    yield key
    for base in BASES:
        yield base + quote(key)
    yield BASES[0] + quote(key, safe="")
    yield BASES[0] + quote_plus(key, safe="/")
    yield BASES[0] + quote(key, safe="/()+#")
    if "?" not in key:
        yield BASES[0] + key


def object_found(locator, existing):
    """What the look-ups settle on when only the key `existing` exists."""
    found = {key: Presence.PRESENT if key == existing else Presence.ABSENT for key in locator.readings}
    return choose_reading(locator, found)


@given(names)
def test_every_spelling_of_a_key_leads_to_it(name):
    key = f"uploads/u1/{name}"
    for spelling in spellings(key):
        assert object_found(BOTH.parse(spelling), key) == in_bucket(key), spelling
        assert key in BOTH.addresses["s3"].keys_named(spelling)


@given(names)
def test_an_encoded_url_means_its_own_key_unless_another_is_seen(name):
    key = f"uploads/u1/{name}"
    for base in BASES:
        assert BOTH.parse(base + quote(key))[1:3] == (key, (quote(key),) * (quote(key) != key))


@given(names)
def test_every_spelling_of_a_path_leads_to_it(name):
    for spelling in (f"/app/uploads/{name}", f"//app/./uploads//{name}", name, f"./{name}"):
        assert BOTH.parse(spelling) == on_volume(name)


_PIECES = [
    "/",
    "/",
    "..",
    ".",
    "%2e%2E",
    "%2F",
    "%252F",
    "uploads",
    "uploads-old",
    "app",
    "files",
    "?",
    "x",
    "%00",
    "@",
]


@settings(max_examples=1000)
@given(st.sampled_from(["", "/app/uploads", "uploads/", *BASES]), st.lists(st.sampled_from(_PIECES), max_size=8))
def test_nothing_leads_outside_the_root_or_the_prefix(start, pieces):
    parsed = BOTH.parse(start + "".join(pieces))
    if isinstance(parsed, Locator) and parsed.store == "local":
        assert posixpath.normpath(posixpath.join("/root", parsed.path)) == f"/root/{parsed.path}"
    elif isinstance(parsed, Locator):
        for key in parsed.readings:
            assert key.startswith("uploads/") and posixpath.normpath(key) == key


@pytest.mark.parametrize(
    ("places", "locator", "expected"),
    [
        (BOTH, None, None),
        (BOTH, "uploads/a%20b+c#d", in_bucket("uploads/a%20b+c#d", bare=True)),
        (BOTH, "s3://files/uploads/a%20b+c#d", in_bucket("uploads/a b+c#d", ("uploads/a%20b+c#d", "uploads/a b c#d"))),
        (BOTH, "s3://files/uploads/100%ff", in_bucket("uploads/100%ff")),
        (BOTH, "s3://files/uploads/%2e%2e/x", in_bucket("uploads/%2e%2e/x", refusal=Reason.LOCATOR_TRAVERSAL)),
        (BOTH, "s3://files/uploads/" + quote("가" * 200), in_bucket("uploads/" + "가" * 200)),
        (BOTH, "uploads/" + "x" * 1020, Reason.LOCATOR_MALFORMED),
        pytest.param(BOTH, "/app/uploads" + "/" * 8180 + "x", Reason.LOCATOR_MALFORMED, id="too long"),
        (BOTH, "uploads//x", Reason.LOCATOR_MALFORMED),
        (BOTH, "uploads/x?versionId=1", Reason.LOCATOR_QUERY),
        (BOTH, "s3://files/uploads-old/x", Reason.LOCATOR_OUTSIDE_PREFIX),
        (BOTH, "s3://files", Reason.LOCATOR_IS_ROOT),
        (BOTH, "https://files.s3.amazonaws.com.example.invalid/uploads/x", Reason.LOCATOR_OTHER_HOST),
        (BOTH, "https://files.s3.amazonaws.com@example.invalid/uploads/x", Reason.LOCATOR_OTHER_HOST),
        (BOTH, "https://my.files.s3.amazonaws.com/uploads/x", Reason.LOCATOR_OTHER_BUCKET),
        (BOTH, "file:///app/uploads/x", Reason.LOCATOR_OTHER_HOST),
        (BOTH, "/app/uploads-old/x", Reason.LOCATOR_OUTSIDE_ROOT),
        (BOTH, "/app/uploads/.reconciler-volume", Reason.LOCATOR_IS_ROOT),
        (BOTH, "/app/uploads/.reconciler-owner-1", Reason.LOCATOR_IS_ROOT),
        (BOTH, "a/.Reconciler-Owner", Reason.LOCATOR_IS_ROOT),
        (BOTH, "uploads/.reconciler-owner-1", Reason.LOCATOR_IS_ROOT),
        (BOTH, "s3://files/uploads/.reconciler-owner", Reason.LOCATOR_IS_ROOT),
        (BOTH, "uploads\\x", on_volume("uploads\\x", refusal=Reason.LOCATOR_OUTSIDE_PREFIX)),
        (ONLY_S3, "/app/uploads/x", Reason.VOLUME_NOT_CONFIGURED),
        (ONLY_S3, "x.pdf", Reason.VOLUME_NOT_CONFIGURED),
        (ONLY_S3, "uploads-old/x", Reason.LOCATOR_OUTSIDE_PREFIX),
        (ONLY_VOLUME, "s3://files/uploads/x", Reason.S3_NOT_CONFIGURED),
        (ONLY_VOLUME, "uploads/x", on_volume("uploads/x", refusal=Reason.S3_NOT_CONFIGURED)),
        (WHOLE_BUCKET, Declared("a/x", "local"), on_volume("a/x")),
    ],
)
def test_locator_table(places, locator, expected):
    assert places.parse(locator) == expected


@pytest.mark.parametrize("live", [f"{BASES[0]}uploads/a.pdf#page=2", "files/uploads/a.pdf"])
def test_a_live_locator_with_a_fragment_or_a_bucket_names_its_key(live):
    assert "uploads/a.pdf" in BOTH.addresses["s3"].keys_named(live)


async def test_the_database_files_every_spelling_of_an_object_under_a_key_that_the_daemon_asks_for(world):
    drawn = []
    settings(max_examples=500)(given(names)(lambda name: drawn.append(name)))()
    query = "SELECT array_agg(replace(knowledge_lifecycle.locator_key(s)::text, '-', '')) FROM unnest($1::text[]) s"
    distinct = set()
    for name in drawn:
        key = f"uploads/u1/{name}"
        same = [*spellings(key), BASES[0] + key, f"/app//{key}", f"./{key}", f"x/../{key}", *other_spellings(key)]
        same += [f"{BASES[0]}{quote(key)}?X-Amz-Credential=a/b", f"{key}?versionId=1", f"uploads../u1./{name}"]
        asked = path_keys([key], ["", "files", "/app"])
        for spelling, stored in zip(same, await world.db.fetchval(query, same), strict=True):
            assert stored in asked and stored[:16] in name_prefixes(key), (name, spelling)
        distinct.add(await world.db.fetchval("SELECT knowledge_lifecycle.locator_key($1)", key))
    assert len(distinct) > 300


async def test_the_database_files_every_locator_that_ends_with_a_path_under_a_prefix_that_the_daemon_asks_for(world):
    drawn = []
    settings(max_examples=300)(given(st.lists(names, min_size=1, max_size=6))(lambda path: drawn.append(path)))()
    query = "SELECT array_agg(replace(knowledge_lifecycle.locator_key(s)::text, '-', '')) FROM unnest($1::text[]) s"
    for number, segments in enumerate(drawn):
        path, space = "/".join(segments) + ".pdf", WHITE_SPACE[number % len(WHITE_SPACE)]
        addresses = [start + quote(path) for start in ("https://app.example/", "//app.example/m/", "/m/", "../m/")]
        same = [f"/mnt/old/{path}", path, *(each + end for each in addresses for end in ("", "?1", "#top", "?a=b/c#d"))]
        same += [space + locator + space for locator in same]
        assert ended_with([on_volume(path)], same) == {on_volume(path): set(same)}
        asked = tuple(ending_prefixes([path]))
        for locator, stored in zip(same, await world.db.fetchval(query, same), strict=True):
            assert stored.startswith(asked) and stored[:16] in name_prefixes(path), (path, locator)
