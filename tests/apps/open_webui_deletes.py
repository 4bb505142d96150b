"""Each case builds something in Open WebUI, yields what should go and what must stay, and then deletes."""

from contextlib import nullcontext

from tests.apps.open_webui import MODEL
from tests.apps.rig import Case, Part


def file(admin):
    goes, stays = admin.upload(), admin.upload()
    base = admin.knowledge(goes, stays)
    yield Case("A file", admin.parts(goes, base), admin.parts(stays, base))
    admin.delete(f"files/{goes.id}")


def recording(admin):
    """A name that is too long for the volume is replaced by the id alone."""
    ids, (short, long) = zip(*map(admin.recording, ("회의", "회의" * 40)), strict=True)
    other, stays = admin.recording("회의")
    admin.post(f"knowledge/{admin.knowledge()}/file/add", file_id=other)
    yield Case("An audio file", short + long, stays)
    for id in ids:
        admin.delete(f"files/{id}")


def file_of_two_bases(admin):
    goes, stays = admin.upload(), admin.upload()
    one, other = admin.knowledge(goes), admin.knowledge(goes, stays)
    yield Case("A file, from one of its two knowledge bases", admin.parts(goes, one, other), admin.parts(stays, other))
    admin.post(f"knowledge/{one}/file/remove", file_id=goes.id)


def link_in_sql(admin):
    """The state after a crash between Open WebUI's two deletes."""
    file = admin.upload()
    one, other = admin.knowledge(file), admin.knowledge(file)
    yield Case("One of a file's two links, in SQL", admin.vectors(one, file.text), admin.parts(file, other))
    admin.sql("DELETE FROM knowledge_file WHERE knowledge_id = %s RETURNING id", one)


def knowledge_base(admin):
    goes, stays = admin.upload(), admin.upload()
    one, other = admin.knowledge(goes, stays), admin.knowledge(stays)
    gone = [*admin.parts(goes, one), *admin.vectors(one, stays.text), admin.title(one)]
    yield Case("A knowledge base", gone, [*admin.parts(stays, other), admin.title(other)])
    admin.delete(f"knowledge/{one}/delete")


def knowledge_base_in_sql(admin):
    file = admin.upload()
    base = admin.knowledge(file)
    yield Case("A knowledge base, in SQL", [*admin.parts(file, base), admin.title(base)], [])
    admin.sql("DELETE FROM knowledge WHERE id = %s RETURNING id", base)


def chat(admin):
    goes, stays = admin.upload(), admin.upload()
    id, other = admin.chat(goes), admin.chat(stays)
    yield Case("A chat", admin.parts(goes), [*admin.parts(stays), admin.row("chat", "id", other, "chats")])
    admin.delete(f"chats/{id}")


def channel_message(admin):
    channel = admin.channel()
    first, reply, stays = (admin.upload(channel_id=channel) for _ in range(3))
    id = admin.message(channel, first)
    admin.message(channel, reply, parent_id=id)
    admin.message(channel, stays)
    yield Case("A channel message and its thread", admin.parts(first) + admin.parts(reply), admin.parts(stays))
    admin.delete(f"channels/{channel}/messages/{id}/delete")


def channel(admin):
    one, other = admin.channel(), admin.channel()
    goes, stays = admin.upload(channel_id=one), admin.upload(channel_id=other)
    messages = [
        admin.row("message", "id", admin.message(*where), "messages") for where in ((one, goes), (other, stays))
    ]
    yield Case("A channel", [*admin.parts(goes), messages[0]], [*admin.parts(stays), messages[1]])
    admin.delete(f"channels/{one}/delete")


def user(admin):
    leaver = admin.add_user()
    attached, unattached, shared, others = leaver.upload(), leaver.upload(), leaver.upload(), admin.upload()
    leaver.chat(attached)
    goes = admin.parts(attached) + admin.parts(unattached) + admin.memory(leaver)[1]
    stays = admin.parts(shared, admin.knowledge(shared)) + admin.parts(others) + admin.memory()[1]
    yield Case("A user", goes, [*stays, admin.row('"user"', "id", admin.id, "users")])
    admin.delete(f"users/{leaver.id}")


def files_in_use(admin):
    """Goes on for a second round, in which whatever used the files is deleted too."""
    files = [admin.upload() for _ in USES]
    base = admin.knowledge(*files)
    releases = [use(admin, file) for use, file in zip(USES, files, strict=True)]
    kept = [
        Part(part.kind, f"{use.__name__} {part.name}", part.exists)
        for use, file in zip(USES, files, strict=True)
        for part in admin.parts(file)
    ]
    yield Case("A knowledge base whose files are used elsewhere", admin.vectors(base, files[0].text), kept)
    admin.delete(f"knowledge/{base}/delete")
    yield
    yield Case("Afterwards, everything that used those files", kept, [])
    for release in releases:
        release()


def link(admin):
    file = admin.upload()
    one, other = admin.knowledge(file), admin.knowledge(file)
    stays = [*admin.parts(file, other), admin.title(one)]
    yield Case("One of a file's two links", admin.vectors(one, file.text), stays)
    admin.post(f"knowledge/{one}/file/remove?delete_file=false", file_id=file.id)


def directory(admin):
    goes, stays = admin.upload(), admin.upload()
    base = admin.knowledge(stays)
    id = admin.post(f"knowledge/{base}/dirs/create", name="Old")["id"]
    admin.post(f"knowledge/{base}/file/add", file_id=goes.id, directory_id=id)
    yield Case("A directory of a knowledge base", admin.parts(goes, base), admin.parts(stays, base))
    admin.delete(f"knowledge/{base}/dirs/{id}/delete?move_files=false")


def synchronized_file(admin):
    goes, stays = admin.upload(), admin.upload()
    base = admin.knowledge(goes, stays)
    yield Case("A file, by a sync", admin.parts(goes, base), admin.parts(stays, base))
    admin.post(f"knowledge/{base}/sync/cleanup", file_ids=[goes.id])


def reset(admin):
    file = admin.upload()
    base = admin.knowledge(file)
    yield Case("A knowledge base's contents", admin.parts(file, base), [admin.title(base)])
    admin.post(f"knowledge/{base}/reset")


def memory(admin):
    (id, goes), (_, stays) = admin.memory(), admin.memory()
    yield Case("A memory", goes, stays)
    admin.delete(f"memories/{id}")


def memories(admin):
    owner = admin.add_user()
    yield Case("A user's memories", admin.memory(owner)[1] + admin.memory(owner)[1], admin.memory()[1])
    owner.delete("memories/delete/user")


def relinked(admin):
    """Nothing here may go, and that includes a text which belongs to no row."""
    file = admin.upload()
    base = admin.knowledge(file)
    text = admin.post("retrieval/process/text", name="Page", content="A secret page")["collection_name"]
    stays = [*admin.parts(file, base), admin.title(base), *admin.memory()[1], *admin.vectors(text, "A secret page")]
    yield Case("A link that is made again", [], stays)
    admin.post(f"knowledge/{base}/file/remove?delete_file=false", file_id=file.id)
    admin.post(f"knowledge/{base}/file/add", file_id=file.id)
    for path in ("knowledge/reindex", "knowledge/metadata/reindex", "memories/reset"):
        admin.post(path)


def all_files(admin):
    """Must come last. It fails halfway on a Chroma server, which refuses to be reset."""
    file = admin.upload()
    yield Case("All files", admin.parts(file, admin.knowledge(file)), [])
    admin.request("DELETE", "files/all")


# Each of these makes one use of a file, and returns the way to end it.


def in_a_chat(admin, file):
    id = admin.chat(file)
    return lambda: admin.delete(f"chats/{id}")


def in_a_cloned_chat(admin, file):
    original = admin.chat(file)
    id = admin.post(f"chats/{original}/clone")["id"]
    admin.delete(f"chats/{original}")
    return lambda: admin.delete(f"chats/{id}")


def in_a_shared_chat(admin, file):
    id = admin.post("chats/new", chat={"title": "Shared", "files": [file.attachment]})["id"]
    admin.post(f"chats/{id}/share")
    admin.post(f"chats/{id}", chat={"files": []})
    return lambda: admin.delete(f"chats/{id}")


def in_a_rating(admin, file):
    snapshot = {"chat": {"files": [file.attachment]}}
    id = admin.post("evaluations/feedback", type="rating", data={"rating": 1}, snapshot=snapshot)["id"]
    return lambda: admin.delete(f"evaluations/feedback/{id}")


def in_a_channel(admin, file):
    channel = admin.channel()
    admin.message(channel, file)
    return lambda: admin.delete(f"channels/{channel}/delete")


def in_a_note(admin, file):
    id = admin.post("notes/create", title="Note", data={"content": {"md": "See"}, "files": [file.attachment]})["id"]
    return lambda: admin.delete(f"notes/{id}/delete")


def in_a_folder(admin, file):
    id = admin.post("folders/", name=file.text, data={"files": [file.attachment]})["id"]
    return lambda: admin.delete(f"folders/{id}")


def in_a_model(admin, file):
    id = admin.post("models/create", **_model(file, knowledge=[file.attachment]))["id"]
    return lambda: admin.post("models/model/delete", id=id)


def in_an_earlier_version_of_a_model(admin, file):
    release = in_a_model(admin, file)
    admin.post("models/model/update", **_model(file, knowledge=[]))
    return release


def _model(file, **meta):
    return {"id": file.text.replace(" ", "-"), "base_model_id": MODEL, "name": "Helper", "meta": meta, "params": {}}


USES = [
    *(in_a_chat, in_a_cloned_chat, in_a_shared_chat, in_a_rating, in_a_channel),
    *(in_a_note, in_a_folder, in_a_model, in_an_earlier_version_of_a_model),
]
CASES = [
    *(file, recording, file_of_two_bases, link_in_sql, knowledge_base, knowledge_base_in_sql),
    *(chat, channel_message, channel, user, files_in_use),
]
# These leak only if a call to the store of vectors fails.
FALLIBLE = [link, directory, synchronized_file, reset, memory, memories]


def prepare(scripts):
    """Takes each script up to its next delete. Returns those that have one, with its case."""
    return {script: case for script in scripts if (case := next(script, None))}


def carry_out(prepared, meanwhile=nullcontext):
    for case in prepared.values():
        case.assert_whole()
    with meanwhile():
        for script in prepared:
            next(script, None)
    return list(prepared.values())


def delete(scripts):
    return carry_out(prepare(scripts))
