"""What differs between a drain on Nodease's tables and one with a model."""

from benchmarks import bare, data, model_data
from tests.support import library


class Nodease:
    events = "knowledge_ingestion_outbox"
    chunks_receipt = "chunks_deleted"
    captured_values = ()
    bare_functions = bare.NODEASE_FUNCTIONS

    async def fill(self, rig, workload, template):
        async with rig.copy("installed", template) as db:
            await rig.set_grace(db)
            manager = await data.add_organizations(db, 100)
            await data.add_rows(db, workload, rig.root, manager)
        return manager

    async def request_deletes(self, db, workload, manager):
        await data.request_deletes(db, workload, manager)

    def rows_left(self, workload):
        kbs = ["knowledge_bases"] * (workload.deletes != "documents")
        return dict.fromkeys(["documents", "document_versions", "document_chunks", *kbs], 0)


class Model:
    events = library.EVENTS
    chunks_receipt = "rows_deleted"
    captured_values = library.VALUE_TABLES
    bare_functions = bare.MODEL_FUNCTIONS

    async def fill(self, rig, workload, template):
        async with rig.copy(await rig.with_model(model_data.TABLES, model_data.model(workload)), template) as db:
            await model_data.add_rows(db, workload)

    async def request_deletes(self, db, workload, _manager):
        await model_data.request_deletes(db, workload)

    def rows_left(self, workload):
        chunks = workload.live * workload.chunks
        return {"file": workload.live, "chunk": chunks, "chunk JOIN file ON file.id = file_id": chunks}


def host_of(workload):
    return Model() if workload.model else Nodease()
