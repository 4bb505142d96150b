"""The host's less common rows: members, grants, jobs and history."""

import uuid

import asyncpg

from reconciler.sandbox.host import add_user


async def insert(db, table, **columns):
    columns = {"id": uuid.uuid4()} | columns
    values = ", ".join("now()" if value is NOW else f"${n}" for n, value in _numbered(columns))
    arguments = [value for value in columns.values() if value is not NOW]
    await db.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({values})", *arguments)
    return columns["id"]


NOW = object()


def _numbered(columns):
    n = 0
    for value in columns.values():
        n += value is not NOW
        yield n, value


async def add_member(org, role="member", state="active", user=None):
    user = user or await add_user(org.connection)
    await insert(
        org.connection, "organization_memberships",
        organization_id=org.id, user_id=user, membership_state=state, organization_auth_state=role,
    )  # fmt: skip
    return user


async def add_team(org, member, active=True):
    team = await insert(
        org.connection, "teams", organization_id=org.id, name=uuid.uuid4().hex, created_by=org.manager,
        is_active=active, is_auto_add=False, created_at=NOW, updated_at=NOW,
    )  # fmt: skip
    await insert(
        org.connection, "team_memberships",
        grantee_organization_id=org.id, user_id=member, team_id=team, assigned_by=org.manager, assigned_at=NOW,
    )  # fmt: skip
    return team


async def grant(org, kb, level, **grantee):
    """To `user_id` or to `team_id`."""
    await insert(
        org.connection, f"{next(iter(grantee))[:4]}_knowledge_permissions", grantee_organization_id=org.id,
        knowledge_base_id=kb, auth_state=level, assigned_by=org.manager, assigned_at=NOW, **grantee,
    )  # fmt: skip


async def grant_domain(org, action="lifecycle_manage", expires_at=None, **grantee):
    await insert(
        org.connection, f"{next(iter(grantee))[:4]}_knowledge_domain_permissions", organization_id=org.id,
        permission_action=action, expires_at=expires_at, assigned_by=org.manager, assigned_at=NOW, **grantee,
    )  # fmt: skip


async def make_source_managed(org, kb):
    source = await insert(
        org.connection, "knowledge_source_identities", organization_id=org.id, source_system="drive",
        source_item_ref=uuid.uuid4().hex, hmac_key_version="1", created_at=NOW, updated_at=NOW,
    )  # fmt: skip
    await org.connection.execute("UPDATE knowledge_bases SET source_identity_id = $2 WHERE id = $1", kb, source)


async def add_job(org, kb, document, status, **more):
    if status == "running":
        more |= {"owner_token": "o", "fencing_token": "f", "lease_expires_at": NOW, "heartbeat_at": NOW}
    elif status in ("pending", "retry_scheduled"):
        more |= {"dispatch_lease_expires_at": NOW}
    return await insert(
        org.connection, "knowledge_document_ingestion_jobs", organization_id=org.id, knowledge_base_id=kb,
        document_id=document, operation_kind="process", generation=1, input_revision="1",
        idempotency_key=uuid.uuid4().hex, status=status, **more,
    )  # fmt: skip


async def sqlstate(call):
    """The SQLSTATE that an awaitable fails with, or None."""
    try:
        await call
    except asyncpg.PostgresError as error:
        return error.sqlstate
    return None


async def everything(db):
    """Every row that a delete may change."""
    tables = (
        "knowledge_bases documents document_versions document_chunks user_knowledge_permissions "
        "team_knowledge_permissions knowledge_document_ingestion_jobs audit_logs knowledge_ingestion_outbox"
    )
    return {table: await db.fetch(f"SELECT t::text FROM {table} t ORDER BY id") for table in tables.split()}
