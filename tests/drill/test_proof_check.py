from importlib.resources import files
from types import SimpleNamespace

import pytest

from tests.drill.findings import Findings
from tests.drill.model import messages, proofs
from tests.support import library

# About as many as a drill of 100,000 deletes has.
PASSED_ON = 40_000
SUBJECT = "knowledge_lifecycle.row_subject('public.file', {}, NULL)"


@pytest.mark.slow
async def test_one_false_proof_is_found_among_many_rows_whose_object_was_passed_on(application):
    app = application
    await app.install(library.MODEL + messages.MODEL, library.TABLES + messages.TABLES)
    app.put("a.pdf")
    for id in ("true", "false", "live"):
        await library.add_file(app.db, id, "tenant", "a.pdf", 1)
    await app.app.execute("DELETE FROM file WHERE id <> 'live'")
    await app.clean()
    await app.db.execute(
        f"""CREATE SCHEMA drill; CREATE TABLE drill.stored AS SELECT text 'a.pdf' AS object;
            {files("tests.drill.model").joinpath("ledger.sql").read_text()}
            INSERT INTO drill.files SELECT id, 'tenant', 1, 1, 'deleted'
            FROM (SELECT generate_series(1, {PASSED_ON})::text UNION ALL SELECT 'false') f (id);
            INSERT INTO drill.names SELECT id, tenant, 'a.pdf', 'passing' FROM drill.files;
            INSERT INTO knowledge_lifecycle.cleanup_proofs (
                requested_at, claimed_at, subject, event, object, erased, kind, cause, organization, outcome)
            SELECT requested_at, claimed_at, {SUBJECT.format("n::text")}, event, object, erased, kind, cause, '',
                outcome
            FROM knowledge_lifecycle.cleanup_proofs, generate_series(1, {PASSED_ON}) n
            WHERE subject = {SUBJECT.format("'true'")};
            DELETE FROM knowledge_lifecycle.cleanup_proofs WHERE subject = {SUBJECT.format("'false'")};
            ANALYZE"""
    )
    findings, counts = Findings(SimpleNamespace(note=print)), {}
    await proofs.check(app.db, findings, counts)
    assert (findings.counts["false proofs"], findings.examples["false proofs"]) == (1, ["false"])
    assert counts["proofs compared"] > PASSED_ON and counts["proofs asked for"] < 300
