-- A result carries what the later steps need of its item. `object` is the fingerprint that the daemon gave for it.
ALTER TYPE knowledge_lifecycle.item_result
    ADD ATTRIBUTE rule text, ADD ATTRIBUTE key uuid, ADD ATTRIBUTE subject uuid, ADD ATTRIBUTE rendered text[], ADD ATTRIBUTE object uuid;
