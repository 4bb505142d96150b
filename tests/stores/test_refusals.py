"""Locators that lead to no store in which we may delete."""

from reconciler.stores.local.address import MARKER


async def test_refused_locators_are_dead_letters_that_keep_object_and_document(world, bucket):
    outside = world.root.parent / "outside.pdf"
    outside.touch()
    world.file("folder/inside.pdf")
    world.file(MARKER)
    keys = {"backups/db.dump", "uploads/a.pdf", "uploads-old/a.pdf"}
    bucket.put(*keys)
    refused = {
        "../outside.pdf": "locator_traversal",
        "uploads/../backups/db.dump": "locator_traversal",
        f"s3://{bucket.name}/uploads/%2e%2e/backups/db.dump": "locator_traversal",
        outside: "locator_outside_root",
        world.root / "folder": "object_not_a_file",
        world.root: "locator_is_root",
        "uploads/": "locator_is_root",
        "backups/db.dump": "locator_outside_prefix",
        bucket.url("uploads-old/a.pdf"): "locator_outside_prefix",
        "s3://another/uploads/a.pdf": "locator_other_bucket",
        "https://example.invalid/uploads/a.pdf": "locator_other_host",
        bucket.url("uploads/a.pdf") + "?versionId=1": "locator_query",
    }
    events = {await world.deleted(locator): reason for locator, reason in refused.items()}
    await world.drain(s3_prefix="uploads")
    for event, reason in events.items():
        assert await world.state(event) == ("dead_lettered", reason)
    assert (await world.count("documents", "file_path IS NOT NULL"), await world.count("document_chunks")) == (12, 0)
    assert outside.exists() and (world.root / "folder/inside.pdf").exists() and bucket.keys() == keys


async def test_a_locator_for_a_store_that_is_not_configured_waits_until_it_is(world, bucket):
    bucket.put("uploads/a.pdf", "uploads/b.pdf")
    world.file(MARKER)
    in_s3 = [await world.deleted(bucket.url("uploads/a.pdf")), await world.deleted("uploads/b.pdf")]
    await world.drain(s3_bucket=None, retry_base_seconds=900)
    on_volume = await world.deleted(world.file())
    await world.drain(local_root=None, retry_base_seconds=900)
    assert {await world.state(event) for event in in_s3} == {("retry_scheduled", "s3_not_configured")}
    assert await world.state(on_volume) == ("retry_scheduled", "volume_not_configured")
    assert (await world.events("attempt_count = 0"), await world.count("document_chunks")) == (3, 9)

    world.start()
    for event in (*in_s3, on_volume):
        await world.reaches(event, "succeeded")
    assert bucket.keys() == set()
