"""The stores that a model names: which of them the settings lack, and which one has only got another name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.hosts.model.identities import can_read, pair, unused
from reconciler.hosts.model.mistakes import quoted, suggestion
from reconciler.hosts.model.rules import Rule
from reconciler.hosts.model.rules.files import FilesRule
from reconciler.hosts.model.rules.vectors import VectorsRule
from reconciler.ownership.owner import address_hash
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.setting_names import ANY_STORE, SHORT, store_variable
from reconciler.settings import Settings
from reconciler.store_settings import EMBEDDED_CHROMA
from reconciler.stores.parser import not_configured
from reconciler.stores.stores import Stores


class Use(NamedTuple):
    """The places of the rules of one kind that name a store, or that name none."""

    name: str
    kind: str
    rules: list[str]


class Lack(NamedTuple):
    use: Use
    reason: Reason
    detail: str
    fix: str

    @property
    def is_usual(self) -> bool:
        """Whether it is of `local` or `s3`. A ready model has rules for both, and its rows may need only one."""
        return self.use.kind == "files" and self.use.name in ("", *SHORT)


def uses(rules: Iterable[Rule]) -> list[Use]:
    places: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for rule in rules:
        if isinstance(rule, FilesRule | VectorsRule):
            places[rule.store or "", rule.kind].append(rule.place)
    return [Use(name, kind, each) for (name, kind), each in places.items()]


def lacks(used: Iterable[Use], settings: Settings) -> Iterator[Lack]:
    for use in used:
        suitable = [
            name for name, each in settings.stores.items() if each.scheme.has_vectors == (use.kind == "vectors")
        ]
        if use.name in suitable or (suitable and not use.name):
            continue
        reason, store = not_configured(use.name or "local"), f"The store {quoted(use.name)}"
        if not use.name:
            yield Lack(use, reason, "No store of files is configured.", f"Set {ANY_STORE}.")
        elif other := settings.stores.get(use.name):
            fix = f"Correct the rule's `store`, or {other.setting}."
            is_folder = other.scheme.kind == "local"
            yield Lack(
                use, reason, f"{store} is no store of {use.kind}.", f"{fix} {EMBEDDED_CHROMA}" if is_folder else fix
            )
        else:
            detail = f"{store} is not configured{suggestion(use.name, suitable) or '.'}"
            yield Lack(use, reason, detail, f"Set {SHORT.get(use.name) or store_variable(use.name)}.")


def lacks_to_tell(rules: Iterable[Rule], settings: Settings) -> list[Lack]:
    """`migrate` and `model check` often run with no store at all, and then say that they have not seen the objects."""
    return [each for each in lacks(uses(rules), settings) if settings.stores or not each.is_usual]


def addresses_of(stores: Stores) -> dict[str, str]:
    return {name: address_hash(store.markers) for name, store in stores.every.items()}


def identified(rule: Rule, identities: Mapping[str, str]) -> Rule:
    if isinstance(rule, FilesRule | VectorsRule) and rule.store and rule.store in identities:
        return replace(rule, store_identity=identities[rule.store])
    return rule


async def recorded_identities(connection: Connection) -> dict[str, str]:
    return {each.name: each.identity for each in await _read_recorded(connection)}


async def follow(connection: Connection, used: Collection[Use], addresses: Mapping[str, str]) -> dict[str, str]:
    """The identity for each name: that of the installed model's store at the same address, or else of its namesake."""
    recorded = await _read_recorded(connection)
    before = {each.name: set(each.rules) for each in recorded}
    now = {use.name: {rule for each in used if each.name == use.name for rule in each.rules} for use in used}

    def may_be(new: str, old: _Recorded) -> bool:
        """A name that was in use stands for another store only if the rules have changed names too."""
        if new == old.name or new not in before:
            return True
        return now[new].isdisjoint(before[new]) and not now[new].isdisjoint(old.rules)

    pairs = pair(
        sorted(filter(None, now)),
        recorded,
        lambda new, old: addresses.get(new, "") == old.address and may_be(new, old),
        lambda new, old: addresses.get(new, "") == old.daemons_address and may_be(new, old),
        lambda new, old: new == old.name,
    )
    taken = {old.identity for old in pairs.values()}
    return {name: pairs[name].identity if name in pairs else unused(name, taken) for name in now if name}


async def record(connection: Connection, rules: Collection[Rule], addresses: Mapping[str, str]) -> None:
    identities = {each.store: each.store_identity for each in rules if isinstance(each, FilesRule | VectorsRule)}
    former = {each.identity: each.address for each in await _read_recorded(connection)}
    await connection.execute("DELETE FROM knowledge_lifecycle.model_stores")
    for use in uses(rules):
        identity = identities.get(use.name) or ""
        await connection.execute(
            "INSERT INTO knowledge_lifecycle.model_stores VALUES ($1, $2, $3, $4, $5)",
            *(*use, identity, former.get(identity)),
        )
    for name in addresses.keys() - await swapped(connection, addresses):
        await connection.execute(
            """WITH moved AS (UPDATE knowledge_lifecycle.model_stores SET address = $2 WHERE name = $1)
               SELECT knowledge_lifecycle.host_note_address($1, $2)""",
            *(name, addresses[name]),
        )


async def swapped(connection: Connection, addresses: Mapping[str, str]) -> list[str]:
    """The names that lead to the address of another of the model's stores."""
    query = "SELECT knowledge_lifecycle.host_is_swapped($1, $2)"
    return [name for name, address in addresses.items() if await connection.fetchval(query, name, address)]


class _Recorded(NamedTuple):
    name: str
    identity: str
    # Where the store of that name was for the last `migrate` that had its settings, and where for the daemon.
    address: str | None
    daemons_address: str | None
    rules: list[str]


async def _read_recorded(connection: Connection) -> list[_Recorded]:
    if not (await can_read(connection, "model_stores") and await can_read(connection, "store_owners")):
        return []
    rows = await connection.fetch(
        """SELECT name, s.identity, s.address, o.address, array_agg(rule)
           FROM knowledge_lifecycle.model_stores s LEFT JOIN knowledge_lifecycle.store_owners o USING (name),
               unnest(s.rules) rule
           WHERE name <> '' GROUP BY 1, 2, 3, 4 ORDER BY 1"""
    )
    return [_Recorded(*row) for row in rows]
