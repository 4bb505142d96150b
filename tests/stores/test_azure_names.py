"""What an Azure store makes of its settings and of locators. No request is sent."""

import pytest

from reconciler.errors import UsageError
from reconciler.reasons import Reason
from reconciler.settings import Settings
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.stores import open_stores, parser_for
from reconciler.telemetry.metrics import Metrics
from tests.support.azurite import KEY

WEB = "https://acme.blob.core.windows.net"
WASBS = "wasbs://files@acme.blob.core.windows.net"
EMULATOR = "http://127.0.0.1:1/acme"
SAS = f"sv=2024-11-04&se=2030-01-01T00%3A00%3A00Z&sr=b&sp=r&sig={'a/b%2B' * 10}abc%3D"


def parser(account=WEB, **settings):
    return parser_for(Settings(store_blobs_url=f"azure+{account}/files/up/", **settings))


def test_each_spelling_of_a_locator_leads_to_its_blob_or_is_refused():
    blob = Locator("blobs", "up/a.pdf")
    cases = {
        "up/a.pdf": blob._replace(bare=True),
        f"{WEB}/files/up/a.pdf": blob,
        f"{WEB}/files/up/a.pdf?{SAS}": blob,
        f"{WEB}/files/up/a.pdf?{SAS}&spr=https": blob,
        "HTTP://ACME.blob.core.windows.net:80/files/up/a.pdf": blob,
        "https://acme.dfs.core.windows.net/files/up/a.pdf": blob,
        "https://acme.privatelink.blob.core.windows.net/files/up/a.pdf": blob,
        f"{WASBS}/up/a.pdf": blob,
        "abfss://files@acme.dfs.core.windows.net/up/a.pdf": blob,
        f"{WASBS}/up/a%20b?c": Locator("blobs", "up/a%20b?c"),
        f"{WEB}/files/up/a%20b": Locator("blobs", "up/a b", ("up/a%20b",)),
        f"{WEB}/files/up/a.pdf?versionid=2024-01-01T00:00:00Z&{SAS}": Reason.LOCATOR_QUERY,
        f"{WEB}/files/up/a.pdf?snapshot=2024-01-01T00:00:00Z": Reason.LOCATOR_QUERY,
        f"{WEB}/files/up/a.pdf?{SAS}.thumb": Reason.LOCATOR_QUERY,
        f"{WEB}/files/up/a?b.pdf?{SAS}": Reason.LOCATOR_QUERY,
        f"{WEB}/other/up/a.pdf": Reason.LOCATOR_OTHER_BUCKET,
        "wasbs://other@acme.blob.core.windows.net/up/a.pdf": Reason.LOCATOR_OTHER_BUCKET,
        "https://other.blob.core.windows.net/files/up/a.pdf": Reason.LOCATOR_OTHER_HOST,
        "https://acme.blob.core.windows.net.example.com/files/up/a.pdf": Reason.LOCATOR_OTHER_HOST,
        f"{WASBS}/a.pdf": Reason.LOCATOR_OUTSIDE_PREFIX,
        f"{WEB}/files/up/%2E%2E/a.pdf": Locator("blobs", "up/%2E%2E/a.pdf", refusal=Reason.LOCATOR_TRAVERSAL),
        "up/": Reason.LOCATOR_IS_ROOT,
        "up/dir/": Reason.OBJECT_NOT_A_FILE,
        "up/a.pdf.": Reason.LOCATOR_MALFORMED,
        "up/Acme Inc./a.pdf": Reason.LOCATOR_MALFORMED,
        "up/" + "a" * 1022: Reason.LOCATOR_MALFORMED,
    }
    for account in (WEB, EMULATOR):
        parse = parser(account).parse
        assert {text: parse(Declared(text, "blobs")) for text in cases} == cases
    assert parse(f"{EMULATOR}/files/up/a.pdf") == blob
    assert parse("http://127.0.0.1:1/other/files/up/a.pdf") is Reason.LOCATOR_OTHER_HOST
    # Without its query, this would be the whole folder of the run.
    assert parse(Declared(f"{WEB}/files/up/run?{SAS}/thumbnails/", "", True)) is Reason.LOCATOR_QUERY


def test_a_locator_finds_its_store_beside_a_bucket_and_waits_if_there_is_none():
    both = parser(s3_bucket="files")
    assert both.parse(f"{WEB}/files/up/a.pdf") == Locator("blobs", "up/a.pdf")
    assert both.parse(f"{WEB}/files/a.pdf") is Reason.LOCATOR_OUTSIDE_PREFIX
    for settings in (Settings(), Settings(s3_bucket="files")):
        for text in (f"{WEB}/files/up/a.pdf", f"{WASBS}/up/a.pdf"):
            assert parser_for(settings).parse(Declared(text, "")) is Reason.STORE_NOT_CONFIGURED


def test_a_live_locator_keeps_whatever_azure_may_make_of_it():
    address = parser().addresses["blobs"]
    for text in (
        f"{WEB}/files/up/a%20b?versionid=1",
        "https://cdn.example.com/files/up/a+b#page=2",
        "https://acme-secondary.blob.core.windows.net/files/up//a b",
        f"{WASBS}/up./a b.",
        "./up/a b",
    ):
        assert "up/a b" in address.names_meant(Declared(text, "blobs")), text
    assert not address.names_meant(Declared("up/a b", "local")) | address.names_meant(f"{WEB}/other/up/a b")


def test_a_blob_has_one_fingerprint_whatever_its_store_is_called_or_reached_by():
    other = parser_for(Settings(store_lake_url="azure+https://acme.dfs.core.windows.net:443/files")).addresses["lake"]
    assert other.fingerprint("up/a") == parser().addresses["blobs"].fingerprint("up/a") != other.fingerprint("up/b")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"store_blobs_url": "azure+http://127.0.0.1:1/acme"}, "BLOBS_URL: must look like"),
        ({"store_blobs_url": f"azure+{EMULATOR}/files/up./"}, "BLOBS_URL: no folder"),
        ({"store_blobs_url": f"azure+{EMULATOR}/files/?{SAS}"}, "BLOBS_KEY"),
        ({"store_blobs_key": f"AccountName=acme;AccountKey={KEY}"}, "BLOBS_KEY: must be an account key"),
        ({"store_blobs_key": ""}, "BLOBS_KEY: must be set"),
        ({"store_more_url": "azure+http://127.0.0.1:2/acme/files", "store_more_key": KEY}, "overlap"),
    ],
)
async def test_a_wrong_setting_is_named_without_its_secret(settings, complaint):
    right = {"store_blobs_url": f"azure+{EMULATOR}/files/up/", "store_blobs_key": KEY}
    with pytest.raises(UsageError, match=complaint) as raised:
        async with open_stores(Settings(**right | settings), Metrics(), None):
            pass
    assert KEY not in str(raised.value) and "a/b" not in str(raised.value)
