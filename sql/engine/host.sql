-- What the engine asks of a host, which defines each of these functions in knowledge_lifecycle.
--
-- This file is never installed. tests/conformance/test_host_interface.py loads it beside each host, and compares the
-- signatures. reconciler/hosts/protocol.py is the same for Python.

-- ==== Installation

-- The name of its folder in sql/.
CREATE FUNCTION host.host_name()
RETURNS text LANGUAGE sql AS '';

-- The functions that the daemon may call as steps, besides the engine's.
CREATE FUNCTION host.host_steps()
RETURNS text[] LANGUAGE sql AS '';

-- The routines that a login with this job is granted, besides the engine's. Among those that the engine grants to an
-- operator are redrive, place_hold, release_hold and list_holds, whose parameters each host chooses.
CREATE FUNCTION host.host_routines(p_job text)
RETURNS text[] LANGUAGE sql AS '';

-- The application's tables that it uses, each with its schema, and the privileges that it needs besides SELECT.
CREATE FUNCTION host.host_tables()
RETURNS TABLE (name text, privileges text[]) LANGUAGE sql AS '';

-- Grants what is left to it, after the engine has taken everything from everyone.
CREATE FUNCTION host.apply_host_grants()
RETURNS void LANGUAGE sql AS '';

-- ==== The claim

-- What makes all cleanup unsafe, such as a missing column, as sentences for an operator.
CREATE FUNCTION host.host_faults()
RETURNS SETOF text LANGUAGE sql AS '';

-- Turns some of the deletes that it has only recorded into events. `more` says that others are left, and `blocks` that
-- no event may be worked on before them.
CREATE FUNCTION host.host_take_in(OUT more boolean, OUT blocks boolean)
RETURNS record LANGUAGE sql AS '';

-- How much is left to take in, and since when. `since` is NULL if there is nothing.
CREATE FUNCTION host.host_untaken(OUT events bigint, OUT rows bigint, OUT since timestamptz)
RETURNS record LANGUAGE sql AS '';

-- Whether a replica that presents this may have work. One without a journal presents NULL.
CREATE FUNCTION host.host_admits(p_permit text)
RETURNS boolean LANGUAGE sql AS '';

-- Those of the events that must not be worked on yet, because they have not reached the journal.
CREATE FUNCTION host.host_unwritten(p_events uuid[])
RETURNS uuid[] LANGUAGE sql AS '';

-- Brings events up to date that were written under an earlier model. The caller has locked them.
CREATE FUNCTION host.host_refresh(p_events uuid[])
RETURNS void LANGUAGE sql AS '';

-- Marks the point of no return, in the transaction that leases the events.
CREATE FUNCTION host.host_start(p_events uuid[])
RETURNS void LANGUAGE sql AS '';

-- ==== Barriers

-- Those of the events that a barrier of its own holds back, each with the reason and, if time lifts it, until when.
CREATE FUNCTION host.host_barriers(p_events uuid[])
RETURNS TABLE (event uuid, reason text, until timestamptz) LANGUAGE sql AS '';

-- Whether someone asked for this delete, so that the grace period and the brake apply to it.
CREATE FUNCTION host.host_is_request(e @events@)
RETURNS boolean LANGUAGE sql AS '';

-- How long the event waits under this policy.
CREATE FUNCTION host.host_grace(e @events@, p knowledge_lifecycle.cleanup_policy)
RETURNS interval LANGUAGE sql AS '';

-- When an event that waits for a grace period is due for the last time, given the policy's long period.
CREATE FUNCTION host.host_last_due(e @events@, p_grace interval)
RETURNS timestamptz LANGUAGE sql AS '';

-- When an organization asked for deletes within a period, and how much each counts towards the brake.
CREATE FUNCTION host.host_requests(p_organization @organization_id@, p_from timestamptz, p_to timestamptz)
RETURNS TABLE (at timestamptz, size bigint) LANGUAGE sql AS '';

-- Releases what the brakes of `p_tripped` hold back, and whatever else of `p_organization` awaits approval. NULL stands
-- for all organizations. Returns how much that was.
CREATE FUNCTION host.host_approve(
    p_tripped @organization_id@[], p_organization @organization_id@, OUT events bigint, OUT size bigint)
RETURNS record LANGUAGE sql AS '';

-- Whether a pause of this organization could cover anything.
CREATE FUNCTION host.host_has_organization(p_organization @organization_id@)
RETURNS boolean LANGUAGE sql AS '';

-- ==== The stores

-- Whether this name now leads to an address at which the host has known another of its stores.
CREATE FUNCTION host.host_is_swapped(p_name text, p_address text)
RETURNS boolean LANGUAGE sql AS '';

-- Remembers that the store of this name is at this address, whichever was there before.
CREATE FUNCTION host.host_note_address(p_name text, p_address text)
RETURNS void LANGUAGE sql AS '';

-- ==== The cycle

-- The next page of each event. The events share `p_limit` items.
-- prepare() explains the columns. A host that has items of the kind 'records' adds the steps check_records,
-- count_removed and collection_templates.
CREATE FUNCTION host.host_pages(p_events @events@[], p_limit integer, p_cursors jsonb)
RETURNS TABLE (event uuid, event_type text, created_at timestamptz, metadata jsonb, next_cursor text, min_age float8, items text[])
LANGUAGE sql AS '';

-- Those of the items whose object must not be removed after all, because something has changed since their page was read.
CREATE FUNCTION host.host_changed_items(p_items text[])
RETURNS text[] LANGUAGE sql AS '';

-- Locks the tables that hold locators against changes of their schema, until the transaction ends.
CREATE FUNCTION host.host_lock_locators()
RETURNS void LANGUAGE sql AS '';

-- Up to `p_limit` locators that keep an object alive, from each range of locator keys; `n` is the range's position.
-- `p_items` are those on whose behalf this is asked. A NULL locator keeps nothing, and only counts against the limit.
-- If `p_items` is NULL, it does not work out which deleted rows keep their objects, and gives the locators of all that may.
CREATE FUNCTION host.host_locators(p_lows uuid[], p_highs uuid[], p_limit integer, p_items text[])
RETURNS TABLE (n bigint, locator text, store text, is_prefix boolean) LANGUAGE sql AS '';

-- The characters in which its prefixes can end. A prefix keeps every object whose name starts with it.
CREATE FUNCTION host.host_prefix_endings()
RETURNS text LANGUAGE sql AS '';

-- About `p_size` locators of live rows whose objects must exist: of one rule, or of all if `p_rule` is NULL.
CREATE FUNCTION host.host_sample(p_size integer, p_rule text)
RETURNS TABLE (locator text, store text, is_prefix boolean) LANGUAGE sql AS '';

-- Remembers that an object of each of these rules has been seen in the store with this fingerprint.
CREATE FUNCTION host.host_note_seen(p_rules text[], p_store uuid)
RETURNS void LANGUAGE sql AS '';

-- The outcomes, with 'never_seen' for each 'missing' that proves nothing yet. complete() explains the arrays.
CREATE FUNCTION host.host_doubt_absences(
    p_events @events@[], p_items text[], p_outcomes text[], p_objects text[], p_stores text[])
RETURNS text[] LANGUAGE sql AS '';

-- Deletes the items' rows within `p_budget`, and records their proofs. Returns one row for each event:
--   state   'gone' if nothing is left of it, 'more' if it needs another transaction, the reason why it cannot go, or
--           NULL if items are left
--   items   maps the items that are not done to 'more' or a reason
--   counts  what to add to its receipt
CREATE FUNCTION host.host_purge(
    p_events @events@[], p_closing uuid[], p_item_events uuid[], p_items text[], p_stamps text[], p_outcomes text[],
    p_budget integer, p_objects text[])
RETURNS TABLE (event uuid, state text, items jsonb, counts jsonb) LANGUAGE sql AS '';

-- Gives an event to each of these entries that nothing seems to keep any more, and returns how many events that made.
CREATE FUNCTION host.host_recheck(p_entries knowledge_lifecycle.remembered[])
RETURNS integer LANGUAGE sql AS '';

-- Drops what it keeps beside these events, which retention removes.
CREATE FUNCTION host.host_forget(p_events uuid[])
RETURNS void LANGUAGE sql AS '';

-- ==== The commands

-- Those of a proof's subjects that still await cleanup.
CREATE FUNCTION host.host_unfinished_subjects(p_subjects uuid[])
RETURNS SETOF uuid LANGUAGE sql AS '';

-- Whether the session's login is the owner, or was granted this job.
CREATE FUNCTION host.caller_is_owner_or(p_job text)
RETURNS boolean LANGUAGE sql AS '';

-- The organizations that the session's login may see. NULL stands for all.
CREATE FUNCTION host.visible_organizations()
RETURNS @organization_id@[] LANGUAGE sql AS '';

-- How many deleted rows an event stands for.
CREATE FUNCTION host.host_rows(e @events@)
RETURNS bigint LANGUAGE sql AS '';

-- What snapshot() returns, for those organizations.
CREATE FUNCTION host.queue_status()
RETURNS json LANGUAGE sql AS '';

-- The ids of the events that match, newest first.
CREATE FUNCTION host.list_event_ids(p_filter jsonb, p_limit bigint)
RETURNS SETOF uuid LANGUAGE sql AS '';

-- One page of those events. With `p_history`, each comes with what people have done to it.
CREATE FUNCTION host.list_events(p_filter jsonb, p_limit integer, p_history boolean)
RETURNS SETOF json LANGUAGE sql AS '';
