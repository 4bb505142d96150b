import subprocess
import sys
from hashlib import sha256

from reconciler.journal.location import open_location
from reconciler.settings import Settings
from reconciler.stores.schemes import SCHEMES
from reconciler.stores.stores import open_stores
from reconciler.telemetry.metrics import Metrics
from tests.stores.conformance.kinds import KINDS


def test_every_kind_is_in_the_conformance_suite():
    tested = {name.split()[0].partition("+")[0] for name in KINDS}
    assert {name.partition("+")[0] for name, scheme in SCHEMES.items() if not scheme.has_vectors} <= tested


def test_a_kind_that_is_not_configured_is_not_imported():
    program = """
import sys, reconciler.cli.app, reconciler.daemon
from reconciler.settings import Settings
from reconciler.stores.stores import parser_for
from reconciler.stores.schemes import SCHEMES
kinds = {f"reconciler.stores.{scheme.kind}" for scheme in SCHEMES.values()} | {"botocore", "azure"}
Settings(store_a_url="s3://files", store_b_url="qdrant+http://127.0.0.1:1")
assert not kinds & sys.modules.keys()
parser_for(Settings(local_root="/srv/media")).parse("s3://files/uploads/a")
assert kinds & sys.modules.keys() == {"reconciler.stores.local"}
"""
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_the_names_that_are_stored_come_through_a_stores_url_unchanged():
    def digest(text):
        return sha256(text.encode()).hexdigest()

    root, prefix, endpoint = "/srv/a b?#%41", "up loads?#%41/", "http://127.0.0.1:9000/a+b"
    settings = Settings(
        local_root=root, s3_bucket="Files", s3_prefix=prefix, s3_endpoint_url=endpoint, journal="s3://log/a%41"
    )
    async with open_stores(settings, Metrics(), None) as stores, open_location(settings) as journal:
        assert stores["local"].address.fingerprint("a") == digest(f"{root}/a")[:32]
        assert stores["s3"].address.fingerprint("a") == digest("Files\0a")[:32]
        assert stores["local"].markers.address == root
        assert stores["s3"].markers.address == digest(f"{endpoint}\nFiles") + f"/{prefix}"
        assert journal.markers.address == f"{endpoint}/log/a%41/"
