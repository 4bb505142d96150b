"""Brings what is remembered over to a new model, while the installed one is still stored."""

from collections.abc import Sequence

from reconciler.hosts.model import sql
from reconciler.hosts.model.edits import Edit
from reconciler.hosts.model.rules.rule import RuleRow
from reconciler.postgres.connection import Connection


def staying_keepers(rules: Sequence[RuleRow], edits: Sequence[Edit]) -> list[str]:
    """The ids of the rules whose rows go on keeping what they keep."""
    alike = [edit.rule for edit in edits if edit.keeps_alike]
    return [*(rule.id for rule in rules), *alike, *(sql.digest("sweep", each) for each in alike)]


async def follow(connection: Connection, edit: Edit, rules: Sequence[RuleRow], keepers: Sequence[str]) -> None:
    """For an edit that gives its rule another id."""
    successor = next(rule for rule in rules if rule.id == edit.successor)
    # An object that a sweep has listed must not become a prefix.
    was_rendered = "true" if successor.claim else "cardinality(c.rendered) = 1"

    def rendered_anew(table: str) -> str:
        return f"""(
            SELECT c.*, {edit.rendered} AS anew FROM (SELECT *, NULL::jsonb AS fields FROM {table} WHERE rule = $1) c
            WHERE array_position({edit.rendered}, NULL) IS NULL AND {was_rendered}) c"""

    entries = rendered_anew("remembered")
    await connection.execute(
        f"UPDATE second_runs s SET rule = $2, rendered = c.anew FROM {rendered_anew('second_runs')} WHERE s.id = c.id",
        *(edit.rule, edit.successor),
    )
    # The rows of another rule that changes too may be the keepers, and would no longer show as such.
    alone = await connection.fetchval(
        """SELECT NOT EXISTS (
               SELECT FROM model_rules r, model_rules other
               WHERE r.id = $1 AND other.id <> ALL ($2)
                   AND (may_keep(other, r) OR other.claim = $3))""",
        *(edit.rule, [edit.rule, sql.digest("sweep", edit.rule), *keepers], successor.claim),
    )
    await connection.execute(
        f"""WITH moved AS (
                DELETE FROM remembered m USING {entries}
                WHERE m.rule = $1 AND m.key_hash = c.key_hash AND (m.key IS NOT NULL OR $4) RETURNING c.*)
            INSERT INTO remembered (rule, key, key_hash, rendered, tenant, checked_at, since, keepers, kept_by)
            SELECT $2, key, CASE WHEN key IS NULL AND $3::text IS NOT NULL THEN item_key($3, anew) ELSE key_hash END,
                anew, tenant, checked_at, since, keepers, kept_by
            FROM moved ON CONFLICT DO NOTHING""",
        *(edit.rule, edit.successor, successor.claim, alone),
    )


async def forget_what_leaving_rules_kept(connection: Connection, rules: Sequence[str], keepers: Sequence[str]) -> None:
    """The rows of a rule that is not among `keepers` are still there, so what they may have kept stays for good."""
    await connection.execute(
        """WITH unsure AS (
               SELECT r.id FROM model_rules r
               JOIN model_rules leaving ON may_keep(leaving, r) WHERE leaving.id <> ALL ($2)
           ), entries AS (
               DELETE FROM remembered m WHERE m.rule <> ALL ($1) OR m.key IS NULL AND m.rule IN (TABLE unsure)
               RETURNING 1
           ), runs AS (DELETE FROM second_runs s WHERE s.rule <> ALL ($1) OR s.rule IN (TABLE unsure) RETURNING 1)
           UPDATE declared_model
           SET forgotten = forgotten + (SELECT count(*) FROM entries) + (SELECT count(*) FROM runs)""",
        *(rules, keepers),
    )
