-- Reference copy of the host platform's tables, as far as deletion touches them.
-- PostgreSQL 14+, pgvector. docs/nodease/overview.md explains them.
-- Absent on purpose, because the host lacks them too:
--   defaults on any id column and on most timestamps;
--   indexes on document_chunks.document_id, documents.file_path and
--   knowledge_document_ingestion_jobs.result_document_version_id;
--   a CHECK on documents.status or team_knowledge_permissions.auth_state.

CREATE EXTENSION IF NOT EXISTS vector;

CREATE TYPE sourcetype       AS ENUM ('FILE', 'API', 'DB');
CREATE TYPE audit_actor_type AS ENUM ('user', 'admin', 'system', 'public');
CREATE TYPE audit_category   AS ENUM ('action', 'data_change');
CREATE TYPE audit_status     AS ENUM ('success', 'failure');

-- People and tenancy ---------------------------------------------------------

CREATE TABLE users (
    id              uuid PRIMARY KEY,
    email           varchar(255) NOT NULL,
    name            varchar(255) NOT NULL,
    password        varchar(255),
    social_provider varchar(50) NOT NULL,
    social_id       varchar(255) UNIQUE,
    avatar_url      varchar(255),
    deactivated_at  timestamptz,
    last_login_at   timestamptz,
    created_at      timestamptz NOT NULL,
    updated_at      timestamptz NOT NULL
);
CREATE UNIQUE INDEX ix_users_email ON users (email);

CREATE TABLE organization (
    id             uuid PRIMARY KEY,
    name           varchar(255) NOT NULL,
    options        jsonb NOT NULL DEFAULT '{}',
    flags          bigint NOT NULL DEFAULT 0,
    created_by     uuid NOT NULL REFERENCES users (id),
    managed_by     uuid REFERENCES users (id),
    is_active      boolean NOT NULL,
    created_at     timestamptz NOT NULL,
    updated_at     timestamptz NOT NULL,
    deactivated_at timestamptz,
    CONSTRAINT ck_organization_flags_nonnegative CHECK (flags >= 0)
);
CREATE INDEX ix_organization_created_by ON organization (created_by);
CREATE INDEX ix_organization_managed_by ON organization (managed_by);

CREATE TABLE organization_memberships (
    id                      uuid CONSTRAINT pk_organization_memberships PRIMARY KEY,
    organization_id         uuid NOT NULL
        CONSTRAINT fk_organization_memberships_organization_id REFERENCES organization (id),
    user_id                 uuid NOT NULL
        CONSTRAINT fk_organization_memberships_user_id REFERENCES users (id),
    membership_state        varchar(50) NOT NULL DEFAULT 'invited',
    organization_auth_state varchar(50) NOT NULL DEFAULT 'member',
    invited_by              uuid CONSTRAINT fk_organization_memberships_invited_by REFERENCES users (id),
    invited_at              timestamptz,
    accepted_at             timestamptz,
    removed_at              timestamptz,
    created_at              timestamptz NOT NULL DEFAULT now(),
    updated_at              timestamptz NOT NULL DEFAULT now(),
    options                 jsonb NOT NULL DEFAULT '{}',
    flags                   bigint NOT NULL DEFAULT 0,
    CONSTRAINT uq_organization_memberships_organization_user UNIQUE (organization_id, user_id),
    CONSTRAINT ck_organization_memberships_membership_state
        CHECK (membership_state IN ('invited', 'active', 'suspended', 'removed')),
    CONSTRAINT ck_organization_memberships_organization_auth_state
        CHECK (organization_auth_state IN ('member', 'manager')),
    CONSTRAINT ck_organization_memberships_flags_nonnegative CHECK (flags >= 0)
);
CREATE INDEX ix_organization_memberships_organization_id ON organization_memberships (organization_id);
CREATE INDEX ix_organization_memberships_user_id ON organization_memberships (user_id);
CREATE INDEX ix_organization_memberships_membership_state ON organization_memberships (membership_state);
CREATE INDEX ix_organization_memberships_org_state ON organization_memberships (organization_id, membership_state);
CREATE INDEX ix_organization_memberships_user_state ON organization_memberships (user_id, membership_state);

CREATE TABLE teams (
    id              uuid PRIMARY KEY,
    organization_id uuid NOT NULL REFERENCES organization (id),
    name            varchar(255) NOT NULL,
    options         jsonb NOT NULL DEFAULT '{}',
    flags           bigint NOT NULL DEFAULT 0,
    description     text,
    created_by      uuid NOT NULL REFERENCES users (id),
    managed_by      uuid REFERENCES users (id),
    is_active       boolean NOT NULL,
    is_auto_add     boolean NOT NULL,
    created_at      timestamptz NOT NULL,
    updated_at      timestamptz NOT NULL,
    deactivated_at  timestamptz,
    CONSTRAINT uq_teams_organization_name UNIQUE (organization_id, name),
    CONSTRAINT uq_teams_id_organization_id UNIQUE (id, organization_id),
    CONSTRAINT ck_teams_flags_nonnegative CHECK (flags >= 0)
);
CREATE INDEX ix_teams_organization_id ON teams (organization_id);
CREATE INDEX ix_teams_created_by ON teams (created_by);
CREATE INDEX ix_teams_managed_by ON teams (managed_by);

CREATE TABLE team_memberships (
    id                      uuid PRIMARY KEY,
    grantee_organization_id uuid NOT NULL REFERENCES organization (id),
    user_id                 uuid NOT NULL REFERENCES users (id),
    team_id                 uuid NOT NULL REFERENCES teams (id),
    assigned_by             uuid NOT NULL REFERENCES users (id),
    assigned_at             timestamptz NOT NULL,
    options                 jsonb NOT NULL DEFAULT '{}',
    flags                   bigint NOT NULL DEFAULT 0,
    CONSTRAINT uq_team_memberships_org_user_team UNIQUE (grantee_organization_id, user_id, team_id),
    CONSTRAINT fk_team_memberships_team_org
        FOREIGN KEY (team_id, grantee_organization_id) REFERENCES teams (id, organization_id),
    CONSTRAINT ck_team_memberships_flags_nonnegative CHECK (flags >= 0)
);
CREATE INDEX ix_team_memberships_grantee_organization_id ON team_memberships (grantee_organization_id);
CREATE INDEX ix_team_memberships_user_id ON team_memberships (user_id);
CREATE INDEX ix_team_memberships_team_id ON team_memberships (team_id);
CREATE INDEX ix_team_memberships_assigned_by ON team_memberships (assigned_by);

-- Knowledge content ----------------------------------------------------------

CREATE TABLE knowledge_source_identities (
    id                       uuid PRIMARY KEY,
    organization_id          uuid NOT NULL REFERENCES organization (id),
    source_system            varchar(64) NOT NULL,
    source_item_ref          varchar(255) NOT NULL,
    source_parent_ref        varchar(255),
    source_url_ref           varchar(255),
    source_principal_ref     varchar(255),
    hmac_key_version         varchar(64) NOT NULL,
    safe_display_name        varchar(255),
    safe_display_path        varchar(1024),
    safe_display_url         varchar(1024),
    safe_display_description text,
    display_policy_state     varchar(32) NOT NULL DEFAULT 'unreviewed',
    safe_metadata            jsonb NOT NULL DEFAULT '{}',
    is_active                boolean NOT NULL DEFAULT true,
    created_at               timestamptz NOT NULL,
    updated_at               timestamptz NOT NULL,
    CONSTRAINT uq_knowledge_source_identities_org_source_ref_key
        UNIQUE (organization_id, source_system, source_item_ref, hmac_key_version),
    CONSTRAINT ck_knowledge_source_identities_display_policy
        CHECK (display_policy_state IN ('unreviewed', 'approved', 'rejected'))
);
CREATE INDEX ix_knowledge_source_identities_organization_id ON knowledge_source_identities (organization_id);
CREATE INDEX ix_knowledge_source_identities_org_source
    ON knowledge_source_identities (organization_id, source_system, source_item_ref);

CREATE TABLE knowledge_bases (
    id                         uuid PRIMARY KEY,
    name                       varchar(255) NOT NULL,
    description                text,
    embedding_model            varchar(50) NOT NULL,
    top_k                      integer NOT NULL,
    similarity_threshold       double precision NOT NULL,
    user_id                    uuid NOT NULL REFERENCES users (id),
    created_at                 timestamptz NOT NULL,
    updated_at                 timestamptz NOT NULL,
    organization_id            uuid
        CONSTRAINT fk_knowledge_bases_organization_id_organization REFERENCES organization (id),
    active_document_version_id uuid,
    source_identity_id         uuid
        CONSTRAINT fk_knowledge_bases_source_identity_id
        REFERENCES knowledge_source_identities (id) ON DELETE SET NULL,
    sync_state                 varchar(50) NOT NULL DEFAULT 'manual',
    lifecycle_state            varchar(50) NOT NULL DEFAULT 'active',
    safe_metadata              jsonb NOT NULL DEFAULT '{}',
    CONSTRAINT uq_knowledge_bases_source_identity_id UNIQUE (source_identity_id),
    CONSTRAINT uq_knowledge_bases_id_organization_id UNIQUE (id, organization_id),
    CONSTRAINT ck_knowledge_bases_sync_state
        CHECK (sync_state IN ('manual', 'pending', 'syncing', 'synced', 'failed', 'stale', 'source_deleted')),
    CONSTRAINT ck_knowledge_bases_lifecycle_state CHECK (lifecycle_state IN ('active', 'archived', 'deleted'))
);
CREATE INDEX ix_knowledge_bases_user_id ON knowledge_bases (user_id);
CREATE INDEX ix_knowledge_bases_organization_id ON knowledge_bases (organization_id);
CREATE INDEX ix_knowledge_bases_active_document_version_id ON knowledge_bases (active_document_version_id);
CREATE INDEX ix_knowledge_bases_source_identity_id ON knowledge_bases (source_identity_id);

CREATE TABLE documents (
    id                uuid PRIMARY KEY,
    knowledge_base_id uuid NOT NULL REFERENCES knowledge_bases (id),
    filename          varchar NOT NULL,
    file_path         varchar,
    source_type       sourcetype NOT NULL,
    content_hash      varchar(64),
    status            varchar(50) NOT NULL,
    error_message     text,
    chunk_size        integer NOT NULL,
    chunk_overlap     integer NOT NULL,
    meta_info         jsonb NOT NULL,
    embedding_model   varchar,
    created_at        timestamptz NOT NULL,
    updated_at        timestamptz
);
CREATE INDEX ix_documents_knowledge_base_id ON documents (knowledge_base_id);

CREATE TABLE document_versions (
    id                        uuid PRIMARY KEY,
    organization_id           uuid NOT NULL REFERENCES organization (id),
    knowledge_base_id         uuid NOT NULL REFERENCES knowledge_bases (id) ON DELETE CASCADE,
    legacy_document_id        uuid REFERENCES documents (id) ON DELETE SET NULL,
    source_identity_id        uuid REFERENCES knowledge_source_identities (id) ON DELETE SET NULL,
    version_number            integer NOT NULL,
    status                    varchar(32) NOT NULL DEFAULT 'staging',
    content_hash              varchar(128),
    chunking_fingerprint      varchar(128),
    embedding_model           varchar(255),
    processing_policy_version varchar(64),
    source_tier               varchar(64),
    approval_state            varchar(64),
    safe_metadata             jsonb NOT NULL DEFAULT '{}',
    error_code                varchar(100),
    created_at                timestamptz NOT NULL,
    updated_at                timestamptz NOT NULL,
    ready_at                  timestamptz,
    superseded_at             timestamptz,
    CONSTRAINT uq_document_versions_org_kb_version UNIQUE (organization_id, knowledge_base_id, version_number),
    CONSTRAINT ck_document_versions_status
        CHECK (status IN ('staging', 'indexing', 'ready', 'failed', 'superseded')),
    CONSTRAINT ck_document_versions_version_positive CHECK (version_number > 0)
);
CREATE INDEX ix_document_versions_organization_id ON document_versions (organization_id);
CREATE INDEX ix_document_versions_knowledge_base_id ON document_versions (knowledge_base_id);
CREATE INDEX ix_document_versions_legacy_document_id ON document_versions (legacy_document_id);
CREATE INDEX ix_document_versions_source_identity_id ON document_versions (source_identity_id);
CREATE INDEX ix_document_versions_org_kb_status ON document_versions (organization_id, knowledge_base_id, status);

ALTER TABLE knowledge_bases ADD CONSTRAINT fk_knowledge_bases_active_document_version_id
    FOREIGN KEY (active_document_version_id) REFERENCES document_versions (id) ON DELETE SET NULL;

CREATE TABLE document_chunks (
    id                  uuid PRIMARY KEY,
    document_id         uuid NOT NULL REFERENCES documents (id),
    knowledge_base_id   uuid NOT NULL REFERENCES knowledge_bases (id),
    content             text NOT NULL,
    embedding           vector NOT NULL,
    chunk_index         integer NOT NULL,
    token_count         integer NOT NULL,
    metadata            jsonb NOT NULL,
    parent_chunk_id     uuid
        CONSTRAINT fk_document_chunks_parent_chunk_id REFERENCES document_chunks (id) ON DELETE SET NULL,
    chunk_level         varchar(32),
    section_path        jsonb,
    heading             varchar(512),
    document_version_id uuid
        CONSTRAINT fk_document_chunks_document_version_id REFERENCES document_versions (id) ON DELETE SET NULL
);
CREATE INDEX ix_document_chunks_parent_chunk_id ON document_chunks (parent_chunk_id);
CREATE INDEX ix_document_chunks_knowledge_base_id_chunk_level ON document_chunks (knowledge_base_id, chunk_level);
CREATE INDEX ix_document_chunks_document_version_id ON document_chunks (document_version_id);
CREATE INDEX ix_document_chunks_kb_doc_version ON document_chunks (knowledge_base_id, document_version_id);

CREATE TABLE knowledge_collections (
    id                   uuid PRIMARY KEY,
    organization_id      uuid NOT NULL REFERENCES organization (id),
    name                 varchar(255) NOT NULL,
    description          text,
    source_identity_id   uuid REFERENCES knowledge_source_identities (id) ON DELETE SET NULL,
    source_connector_ref varchar(255),
    is_system_managed    boolean NOT NULL DEFAULT false,
    sync_state           varchar(50) NOT NULL DEFAULT 'manual',
    lifecycle_state      varchar(50) NOT NULL DEFAULT 'active',
    safe_metadata        jsonb NOT NULL DEFAULT '{}',
    created_by           uuid REFERENCES users (id) ON DELETE SET NULL,
    created_at           timestamptz NOT NULL,
    updated_at           timestamptz NOT NULL,
    CONSTRAINT uq_knowledge_collections_org_name UNIQUE (organization_id, name),
    CONSTRAINT uq_knowledge_collections_id_organization_id UNIQUE (id, organization_id),
    CONSTRAINT ck_knowledge_collections_sync_state
        CHECK (sync_state IN ('manual', 'pending', 'syncing', 'synced', 'failed', 'stale', 'source_deleted')),
    CONSTRAINT ck_knowledge_collections_lifecycle_state CHECK (lifecycle_state IN ('active', 'archived', 'deleted'))
);
CREATE INDEX ix_knowledge_collections_organization_id ON knowledge_collections (organization_id);
CREATE INDEX ix_knowledge_collections_source_identity_id ON knowledge_collections (source_identity_id);
CREATE INDEX ix_knowledge_collections_org_sync ON knowledge_collections (organization_id, sync_state);

CREATE TABLE knowledge_collection_items (
    id                   uuid PRIMARY KEY,
    organization_id      uuid NOT NULL REFERENCES organization (id),
    collection_id        uuid NOT NULL REFERENCES knowledge_collections (id) ON DELETE CASCADE,
    knowledge_base_id    uuid NOT NULL REFERENCES knowledge_bases (id) ON DELETE CASCADE,
    safe_source_path_ref varchar(512),
    rank                 integer NOT NULL,
    safe_metadata        jsonb NOT NULL DEFAULT '{}',
    created_at           timestamptz NOT NULL,
    CONSTRAINT uq_knowledge_collection_items_collection_kb UNIQUE (collection_id, knowledge_base_id)
);
CREATE INDEX ix_knowledge_collection_items_organization_id ON knowledge_collection_items (organization_id);
CREATE INDEX ix_knowledge_collection_items_collection_id ON knowledge_collection_items (collection_id);
CREATE INDEX ix_knowledge_collection_items_knowledge_base_id ON knowledge_collection_items (knowledge_base_id);
CREATE INDEX ix_knowledge_collection_items_org_collection_rank
    ON knowledge_collection_items (organization_id, collection_id, rank);

-- Grants ---------------------------------------------------------------------

CREATE TABLE user_knowledge_permissions (
    id                      uuid PRIMARY KEY,
    grantee_organization_id uuid NOT NULL REFERENCES organization (id),
    user_id                 uuid NOT NULL REFERENCES users (id),
    knowledge_base_id       uuid NOT NULL,
    auth_state              varchar(50) NOT NULL,
    assigned_by             uuid NOT NULL REFERENCES users (id),
    assigned_at             timestamptz NOT NULL,
    options                 jsonb NOT NULL DEFAULT '{}',
    flags                   bigint NOT NULL DEFAULT 0,
    CONSTRAINT uq_user_knowledge_permissions_org_user_knowledge
        UNIQUE (grantee_organization_id, user_id, knowledge_base_id),
    CONSTRAINT fk_user_knowledge_permissions_knowledge_org
        FOREIGN KEY (knowledge_base_id, grantee_organization_id) REFERENCES knowledge_bases (id, organization_id),
    CONSTRAINT ck_user_knowledge_permissions_auth_state
        CHECK (auth_state IN ('none', 'viewer', 'operator', 'builder', 'manager')),
    CONSTRAINT ck_user_knowledge_permissions_flags_nonnegative CHECK (flags >= 0)
);
CREATE INDEX ix_user_knowledge_permissions_grantee_organization_id ON user_knowledge_permissions (grantee_organization_id);
CREATE INDEX ix_user_knowledge_permissions_user_id ON user_knowledge_permissions (user_id);
CREATE INDEX ix_user_knowledge_permissions_knowledge_base_id ON user_knowledge_permissions (knowledge_base_id);
CREATE INDEX ix_user_knowledge_permissions_assigned_by ON user_knowledge_permissions (assigned_by);

CREATE TABLE team_knowledge_permissions (
    id                      uuid PRIMARY KEY,
    grantee_organization_id uuid NOT NULL REFERENCES organization (id),
    knowledge_base_id       uuid NOT NULL REFERENCES knowledge_bases (id),
    team_id                 uuid NOT NULL REFERENCES teams (id),
    auth_state              varchar(50) NOT NULL,
    assigned_by             uuid NOT NULL REFERENCES users (id),
    assigned_at             timestamptz NOT NULL,
    options                 jsonb NOT NULL DEFAULT '{}',
    flags                   bigint NOT NULL DEFAULT 0,
    CONSTRAINT uq_team_knowledge_permissions_org_knowledge_team
        UNIQUE (grantee_organization_id, knowledge_base_id, team_id),
    CONSTRAINT fk_team_knowledge_permissions_team_org
        FOREIGN KEY (team_id, grantee_organization_id) REFERENCES teams (id, organization_id),
    CONSTRAINT ck_team_knowledge_permissions_flags_nonnegative CHECK (flags >= 0)
);
CREATE INDEX ix_team_knowledge_permissions_grantee_organization_id ON team_knowledge_permissions (grantee_organization_id);
CREATE INDEX ix_team_knowledge_permissions_knowledge_base_id ON team_knowledge_permissions (knowledge_base_id);
CREATE INDEX ix_team_knowledge_permissions_team_id ON team_knowledge_permissions (team_id);
CREATE INDEX ix_team_knowledge_permissions_assigned_by ON team_knowledge_permissions (assigned_by);

CREATE TABLE user_knowledge_domain_permissions (
    id                uuid PRIMARY KEY,
    organization_id   uuid NOT NULL REFERENCES organization (id),
    user_id           uuid NOT NULL REFERENCES users (id),
    permission_action varchar(32) NOT NULL,
    assigned_by       uuid NOT NULL REFERENCES users (id),
    assigned_at       timestamptz NOT NULL,
    expires_at        timestamptz,
    flags             bigint NOT NULL DEFAULT 0,
    CONSTRAINT uq_user_knowledge_domain_permissions_action UNIQUE (organization_id, user_id, permission_action),
    CONSTRAINT ck_user_knowledge_domain_permissions_action
        CHECK (permission_action IN ('catalog_manage', 'permission_delegate', 'lifecycle_manage', 'sync_manage')),
    CONSTRAINT ck_user_knowledge_domain_permissions_flags_nonnegative CHECK (flags >= 0)
);
CREATE INDEX ix_user_knowledge_domain_permissions_organization_id ON user_knowledge_domain_permissions (organization_id);
CREATE INDEX ix_user_knowledge_domain_permissions_user_id ON user_knowledge_domain_permissions (user_id);
CREATE INDEX ix_user_knowledge_domain_permissions_assigned_by ON user_knowledge_domain_permissions (assigned_by);
CREATE INDEX ix_user_knowledge_domain_permissions_expires_at ON user_knowledge_domain_permissions (expires_at);

CREATE TABLE team_knowledge_domain_permissions (
    id                uuid PRIMARY KEY,
    organization_id   uuid NOT NULL REFERENCES organization (id),
    team_id           uuid NOT NULL,
    permission_action varchar(32) NOT NULL,
    assigned_by       uuid NOT NULL REFERENCES users (id),
    assigned_at       timestamptz NOT NULL,
    expires_at        timestamptz,
    flags             bigint NOT NULL DEFAULT 0,
    CONSTRAINT uq_team_knowledge_domain_permissions_action UNIQUE (organization_id, team_id, permission_action),
    CONSTRAINT fk_team_knowledge_domain_permissions_team_org
        FOREIGN KEY (team_id, organization_id) REFERENCES teams (id, organization_id),
    CONSTRAINT ck_team_knowledge_domain_permissions_action
        CHECK (permission_action IN ('catalog_manage', 'permission_delegate', 'lifecycle_manage', 'sync_manage')),
    CONSTRAINT ck_team_knowledge_domain_permissions_flags_nonnegative CHECK (flags >= 0)
);
CREATE INDEX ix_team_knowledge_domain_permissions_organization_id ON team_knowledge_domain_permissions (organization_id);
CREATE INDEX ix_team_knowledge_domain_permissions_team_id ON team_knowledge_domain_permissions (team_id);
CREATE INDEX ix_team_knowledge_domain_permissions_assigned_by ON team_knowledge_domain_permissions (assigned_by);
CREATE INDEX ix_team_knowledge_domain_permissions_expires_at ON team_knowledge_domain_permissions (expires_at);

CREATE TABLE source_policy_kb_use_grants (
    id                  uuid PRIMARY KEY,
    organization_id     uuid NOT NULL REFERENCES organization (id),
    knowledge_base_id   uuid NOT NULL REFERENCES knowledge_bases (id) ON DELETE CASCADE,
    source_identity_id  uuid REFERENCES knowledge_source_identities (id) ON DELETE SET NULL,
    subject_type        varchar(32) NOT NULL,
    subject_id          uuid NOT NULL,
    permission_action   varchar(32) NOT NULL DEFAULT 'use',
    source_policy_id    varchar(255) NOT NULL,
    provisioned_by      uuid REFERENCES users (id) ON DELETE SET NULL,
    expires_at          timestamptz,
    revocation_behavior varchar(64) NOT NULL DEFAULT 'deactivate_on_revoke',
    status              varchar(32) NOT NULL DEFAULT 'active',
    reason_code         varchar(100),
    freshness_epoch     bigint NOT NULL DEFAULT 0,
    safe_metadata       jsonb NOT NULL DEFAULT '{}',
    created_at          timestamptz NOT NULL,
    updated_at          timestamptz NOT NULL,
    CONSTRAINT uq_source_policy_kb_use_grants_subject_policy
        UNIQUE (organization_id, knowledge_base_id, subject_type, subject_id, source_policy_id),
    CONSTRAINT ck_source_policy_kb_use_grants_subject_type CHECK (subject_type IN ('organization', 'team', 'user')),
    CONSTRAINT ck_source_policy_kb_use_grants_action CHECK (permission_action = 'use'),
    CONSTRAINT ck_source_policy_kb_use_grants_status CHECK (status IN ('active', 'inactive')),
    CONSTRAINT ck_source_policy_kb_use_grants_epoch_nonnegative CHECK (freshness_epoch >= 0)
);
CREATE INDEX ix_source_policy_kb_use_grants_organization_id ON source_policy_kb_use_grants (organization_id);
CREATE INDEX ix_source_policy_kb_use_grants_knowledge_base_id ON source_policy_kb_use_grants (knowledge_base_id);
CREATE INDEX ix_source_policy_kb_use_grants_source_identity_id ON source_policy_kb_use_grants (source_identity_id);
CREATE INDEX ix_source_policy_grants_subject_active
    ON source_policy_kb_use_grants (organization_id, subject_type, subject_id, status, freshness_epoch);

CREATE TABLE source_authorization_provenance (
    id                             uuid PRIMARY KEY,
    organization_id                uuid NOT NULL REFERENCES organization (id),
    knowledge_base_id              uuid NOT NULL REFERENCES knowledge_bases (id) ON DELETE CASCADE,
    source_identity_id             uuid REFERENCES knowledge_source_identities (id) ON DELETE SET NULL,
    requester_subject_type         varchar(32) NOT NULL,
    requester_subject_id           uuid NOT NULL,
    source_acl_state               varchar(32) NOT NULL,
    requester_source_authorization varchar(32) NOT NULL,
    source_permission_action       varchar(64),
    source_principal_ref           varchar(255),
    hmac_key_version               varchar(64),
    freshness_epoch                bigint NOT NULL DEFAULT 0,
    freshness_expires_at           timestamptz,
    status                         varchar(32) NOT NULL DEFAULT 'active',
    safe_metadata                  jsonb NOT NULL DEFAULT '{}',
    created_at                     timestamptz NOT NULL,
    updated_at                     timestamptz NOT NULL,
    CONSTRAINT uq_source_authorization_provenance_requester
        UNIQUE (organization_id, knowledge_base_id, requester_subject_type, requester_subject_id, source_identity_id),
    CONSTRAINT ck_source_authorization_acl_state CHECK (source_acl_state IN
        ('fresh', 'stale', 'unmapped', 'ambiguous', 'unverified', 'revoked', 'not_source_managed')),
    CONSTRAINT ck_source_authorization_requester_result
        CHECK (requester_source_authorization IN ('allowed', 'denied', 'unknown', 'not_applicable')),
    CONSTRAINT ck_source_authorization_requester_type
        CHECK (requester_subject_type IN ('user', 'team', 'organization', 'service_account')),
    CONSTRAINT ck_source_authorization_status CHECK (status IN ('active', 'inactive')),
    CONSTRAINT ck_source_authorization_epoch_nonnegative CHECK (freshness_epoch >= 0)
);
CREATE INDEX ix_source_authorization_provenance_organization_id ON source_authorization_provenance (organization_id);
CREATE INDEX ix_source_authorization_provenance_knowledge_base_id ON source_authorization_provenance (knowledge_base_id);
CREATE INDEX ix_source_authorization_provenance_source_identity_id ON source_authorization_provenance (source_identity_id);
CREATE INDEX ix_source_authorization_provenance_requester_subject_id ON source_authorization_provenance (requester_subject_id);
CREATE INDEX ix_source_authorization_subject_freshness ON source_authorization_provenance
    (organization_id, requester_subject_type, requester_subject_id, status, freshness_expires_at);

-- Queues ---------------------------------------------------------------------

CREATE TABLE knowledge_ingestion_outbox (
    id                   uuid PRIMARY KEY,
    organization_id      uuid NOT NULL REFERENCES organization (id),
    knowledge_base_id    uuid REFERENCES knowledge_bases (id) ON DELETE SET NULL,
    document_version_id  uuid REFERENCES document_versions (id) ON DELETE SET NULL,
    source_identity_id   uuid REFERENCES knowledge_source_identities (id) ON DELETE SET NULL,
    event_type           varchar(64) NOT NULL,
    idempotency_key      varchar(255) NOT NULL,
    status               varchar(32) NOT NULL DEFAULT 'pending',
    owner_token          varchar(128),
    fencing_token        varchar(128),
    lease_expires_at     timestamptz,
    attempt_count        integer NOT NULL DEFAULT 0,
    max_attempts         integer NOT NULL DEFAULT 5,
    next_retry_at        timestamptz,
    retryable            boolean NOT NULL DEFAULT true,
    safe_reason_code     varchar(100),
    dead_lettered_at     timestamptz,
    redrive_requested_at timestamptz,
    target_ref           jsonb NOT NULL DEFAULT '{}',
    safe_metadata        jsonb NOT NULL DEFAULT '{}',
    created_at           timestamptz NOT NULL,
    updated_at           timestamptz NOT NULL,
    CONSTRAINT uq_knowledge_ingestion_outbox_org_idempotency UNIQUE (organization_id, idempotency_key),
    CONSTRAINT ck_knowledge_ingestion_outbox_status
        CHECK (status IN ('pending', 'leased', 'succeeded', 'retry_scheduled', 'dead_lettered', 'cancelled')),
    CONSTRAINT ck_knowledge_ingestion_outbox_attempt_nonnegative CHECK (attempt_count >= 0),
    CONSTRAINT ck_knowledge_ingestion_outbox_max_attempts_positive CHECK (max_attempts > 0)
);
CREATE INDEX ix_knowledge_ingestion_outbox_organization_id ON knowledge_ingestion_outbox (organization_id);
CREATE INDEX ix_knowledge_ingestion_outbox_knowledge_base_id ON knowledge_ingestion_outbox (knowledge_base_id);
CREATE INDEX ix_knowledge_ingestion_outbox_document_version_id ON knowledge_ingestion_outbox (document_version_id);
CREATE INDEX ix_knowledge_ingestion_outbox_source_identity_id ON knowledge_ingestion_outbox (source_identity_id);
CREATE INDEX ix_knowledge_ingestion_outbox_status_retry ON knowledge_ingestion_outbox (status, next_retry_at);
CREATE INDEX ix_knowledge_ingestion_outbox_lease ON knowledge_ingestion_outbox (status, lease_expires_at);

CREATE TABLE knowledge_document_ingestion_jobs (
    id                         uuid PRIMARY KEY,
    organization_id            uuid NOT NULL REFERENCES organization (id) ON DELETE RESTRICT,
    knowledge_base_id          uuid REFERENCES knowledge_bases (id) ON DELETE SET NULL,
    document_id                uuid REFERENCES documents (id) ON DELETE SET NULL,
    requested_by_user_id       uuid REFERENCES users (id) ON DELETE SET NULL,
    operation_kind             varchar(32) NOT NULL,
    generation                 integer NOT NULL,
    input_revision             varchar(64) NOT NULL,
    idempotency_key            varchar(64) NOT NULL,
    status                     varchar(32) NOT NULL DEFAULT 'pending',
    attempt_count              integer NOT NULL DEFAULT 0,
    max_attempts               integer NOT NULL DEFAULT 3,
    retryable                  boolean NOT NULL DEFAULT true,
    safe_reason_code           varchar(100),
    owner_token                varchar(128),
    fencing_token              varchar(128),
    lease_expires_at           timestamptz,
    heartbeat_at               timestamptz,
    dispatch_lease_expires_at  timestamptz,
    next_retry_at              timestamptz,
    requested_at               timestamptz NOT NULL DEFAULT now(),
    started_at                 timestamptz,
    completed_at               timestamptz,
    dead_lettered_at           timestamptz,
    updated_at                 timestamptz NOT NULL DEFAULT now(),
    result_document_version_id uuid REFERENCES document_versions (id) ON DELETE SET NULL,
    safe_metadata              jsonb NOT NULL DEFAULT '{}',
    CONSTRAINT uq_knowledge_document_ingestion_jobs_org_idempotency UNIQUE (organization_id, idempotency_key),
    CONSTRAINT ck_knowledge_document_ingestion_jobs_operation
        CHECK (operation_kind IN ('process', 'sync', 'resume', 'reindex')),
    CONSTRAINT ck_knowledge_document_ingestion_jobs_status
        CHECK (status IN ('pending', 'running', 'retry_scheduled', 'succeeded', 'dead_lettered', 'cancelled')),
    CONSTRAINT ck_knowledge_document_ingestion_jobs_attempts
        CHECK (generation >= 1 AND max_attempts >= 1 AND attempt_count >= 0),
    CONSTRAINT ck_knowledge_document_ingestion_jobs_lease CHECK (
        CASE WHEN status = 'running'
             THEN num_nulls(owner_token, fencing_token, lease_expires_at, heartbeat_at) = 0
             ELSE num_nonnulls(owner_token, fencing_token, lease_expires_at) = 0
        END),
    CONSTRAINT ck_knowledge_document_ingestion_jobs_dispatch_lease
        CHECK (status IN ('pending', 'retry_scheduled') OR dispatch_lease_expires_at IS NULL),
    CONSTRAINT ck_knowledge_document_ingestion_jobs_dead_letter
        CHECK ((status = 'dead_lettered') = (dead_lettered_at IS NOT NULL))
);
CREATE UNIQUE INDEX uq_knowledge_document_ingestion_jobs_active_document
    ON knowledge_document_ingestion_jobs (document_id)
    WHERE document_id IS NOT NULL AND status IN ('pending', 'running', 'retry_scheduled');
CREATE INDEX ix_knowledge_document_ingestion_jobs_due
    ON knowledge_document_ingestion_jobs (status, next_retry_at, dispatch_lease_expires_at, requested_at);
CREATE INDEX ix_knowledge_document_ingestion_jobs_stale_lease
    ON knowledge_document_ingestion_jobs (status, lease_expires_at);
CREATE INDEX ix_knowledge_document_ingestion_jobs_org_document_requested
    ON knowledge_document_ingestion_jobs (organization_id, document_id, requested_at);
CREATE INDEX ix_knowledge_document_ingestion_jobs_organization_id ON knowledge_document_ingestion_jobs (organization_id);
CREATE INDEX ix_knowledge_document_ingestion_jobs_knowledge_base_id ON knowledge_document_ingestion_jobs (knowledge_base_id);
CREATE INDEX ix_knowledge_document_ingestion_jobs_document_id ON knowledge_document_ingestion_jobs (document_id);

-- History (rag_answer_runs is trimmed; audit_logs has no FKs to workflow tables here) ----

CREATE TABLE rag_answer_runs (
    id                   uuid PRIMARY KEY,
    organization_id      uuid NOT NULL REFERENCES organization (id),
    user_id              uuid REFERENCES users (id) ON DELETE SET NULL,
    knowledge_base_id    uuid REFERENCES knowledge_bases (id) ON DELETE SET NULL,
    knowledge_base_ref   jsonb,
    correlation_id       varchar(255) NOT NULL,
    status               varchar(32) NOT NULL,
    retention_expires_at timestamptz NOT NULL,
    created_at           timestamptz NOT NULL,
    CONSTRAINT ck_rag_answer_runs_status
        CHECK (status IN ('requested', 'running', 'completed', 'failed', 'cancelled', 'blocked'))
);
CREATE INDEX ix_rag_answer_runs_organization_id ON rag_answer_runs (organization_id);
CREATE INDEX ix_rag_answer_runs_user_id ON rag_answer_runs (user_id);
CREATE INDEX ix_rag_answer_runs_knowledge_base_id ON rag_answer_runs (knowledge_base_id);
CREATE INDEX ix_rag_answer_runs_org_correlation_created ON rag_answer_runs (organization_id, correlation_id, created_at);
CREATE INDEX ix_rag_answer_runs_retention_expires_at ON rag_answer_runs (retention_expires_at);

CREATE TABLE audit_logs (
    id                   uuid PRIMARY KEY,
    occurred_at          timestamptz NOT NULL,
    actor_id             uuid REFERENCES users (id) ON DELETE SET NULL,
    actor_type           audit_actor_type NOT NULL,
    category             audit_category NOT NULL,
    action               varchar(100) NOT NULL,
    target_type          varchar(100),
    target_id            varchar(255),
    "before"             jsonb,
    "after"              jsonb,
    status               audit_status NOT NULL,
    audit_metadata       jsonb,
    workflow_run_id      uuid,
    workflow_node_run_id uuid
);
CREATE INDEX ix_audit_logs_occurred_at ON audit_logs (occurred_at);
CREATE INDEX ix_audit_logs_occurred_at_id ON audit_logs (occurred_at, id);
CREATE INDEX ix_audit_logs_actor_id ON audit_logs (actor_id);
CREATE INDEX ix_audit_logs_category ON audit_logs (category);
CREATE INDEX ix_audit_logs_action ON audit_logs (action);
CREATE INDEX ix_audit_logs_target ON audit_logs (target_type, target_id);
CREATE INDEX ix_audit_logs_workflow_run_id ON audit_logs (workflow_run_id);
CREATE INDEX ix_audit_logs_workflow_node_run_id ON audit_logs (workflow_node_run_id);
