"""Each case builds something in Open WebUI, yields what should go and what must stay, and then deletes."""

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
    yield Case("A knowledge base", admin.parts(goes, one) + admin.vectors(one, stays.text), admin.parts(stays, other))
    admin.delete(f"knowledge/{one}/delete")


def knowledge_base_in_sql(admin):
    file = admin.upload()
    base = admin.knowledge(file)
    title = admin.row("document_chunk", "id", base, kind="vectors")
    yield Case("A knowledge base, in SQL", [*admin.parts(file, base), title], [])
    admin.sql("DELETE FROM knowledge WHERE id = %s RETURNING id", base)


def chat(admin):
    goes, stays = admin.upload(), admin.upload()
    id, _ = admin.chat(goes), admin.chat(stays)
    yield Case("A chat", admin.parts(goes), admin.parts(stays))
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
    def memories(owner):
        vectors = admin.vectors(f"user-memory-{owner.id}", owner.memory())
        return [*vectors, admin.row("memory", "user_id", owner.id, "memories")]

    leaver = admin.add_user()
    attached, unattached, shared, others = leaver.upload(), leaver.upload(), leaver.upload(), admin.upload()
    leaver.chat(attached)
    goes = admin.parts(attached) + admin.parts(unattached) + memories(leaver)
    yield Case("A user", goes, admin.parts(shared, admin.knowledge(shared)) + admin.parts(others) + memories(admin))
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


def delete(scripts):
    """Takes each script through its next delete. Returns the cases of those that had one."""
    cases = []
    for script in scripts:
        if case := next(script, None):
            case.assert_whole()
            next(script, None)
            cases.append(case)
    return cases
