"""The part of the state machine that every host shares: owners that call the SQL functions in any order."""

from dataclasses import dataclass, field

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from reconciler.engine import policy
from reconciler.reasons import EventType
from tests.support.steps import call_step, items_on

TYPES = list(EventType)
OWNERS = ("a", "b", "c")
FINISHED = ("succeeded", "cancelled", "dead_lettered")
picks = st.integers(0, 50)


@dataclass
class Claim:
    owner: str
    fence: str
    events: list
    prepared: list = field(default_factory=list)
    stale: bool = False


class Owners(RuleBasedStateMachine):
    """Each example runs in a transaction of its own, which is rolled back."""

    def __init__(self, world, run):
        super().__init__()
        self.world, self.db, self.run = world, world.db, run
        self.transaction = self.db.transaction()
        run(self.transaction.start())
        self.claims = []
        self.finished = {}
        # The scopes that are paused, and those in which a hold stops cleanup. None stands for everything.
        self.paused, self.held = set(), set()
        self.grace = False

    def scopes(self):
        """What can be paused or held."""
        raise NotImplementedError

    def change_hold(self, scope, place):
        """Places or releases a hold that stops cleanup."""
        raise NotImplementedError

    def is_request(self, event):
        """Whether a grace period and the brake apply to it."""
        raise NotImplementedError

    def everything(self):
        """Every row that a cleanup may change."""
        raise NotImplementedError

    def prefixes(self, rows):
        """What to ask check_sharing about the prepared rows."""
        return []

    def remove_objects(self, rows, checked, shared, storage_works):
        """Plays the store, for the `checked` items. Returns the outcome of each of the prepared rows."""
        raise NotImplementedError

    def catch_up(self):
        """Does the daemon's work that no event stands for."""

    def check_the_end(self):
        """What must hold once every event is finished."""

    def step(self, step, claim=None, **arguments):
        if claim:
            arguments |= {"owner": claim.owner, "fence": claim.fence}
            arguments |= {} if step == "settle" else {"events": claim.events}
        before = self.everything() if claim and claim.stale else None
        reply = self.run(call_step(self.db, step, **arguments))
        assert before is None or self.everything() == before, "a stale owner changed a row"
        assert "result" in reply, f"{step} failed: {reply}"
        return reply["result"]

    def stopped(self, events):
        """Those of the events that must not be worked on."""
        rows = self.run(self.db.fetch(f"SELECT * FROM {self.world.events_table} WHERE id = ANY ($1)", events))
        tripped = {each["organization"] for each in self.run(policy.policy(self.db))["brakes"]}
        return {
            str(event["id"])
            for event in rows
            if {None, event["organization_id"]} & (self.paused | self.held)
            or (self.is_request(event) and (self.grace or str(event["organization_id"]) in tripped))
        }

    def lift_barriers(self):
        self.run(policy.set_policy(self.db, {"grace_seconds": 0, "brake": None}))
        for scope in self.held:
            self.change_hold(scope, place=False)
        for scope in (*self.paused, None):
            self.run(policy.resume(self.db, scope, approve=True))
        self.paused, self.held, self.grace = set(), set(), False

    @rule(pick=picks, switch=st.sampled_from(["pause", "hold", "grace", "brake", "approve"]))
    def operate(self, pick, switch):
        scope = self.scopes()[pick % len(self.scopes())]
        if switch == "pause":
            self.paused ^= {scope}
            self.run(policy.pause(self.db, scope) if scope in self.paused else policy.resume(self.db, scope, False))
        elif switch == "hold":
            scope = scope or self.scopes()[-1]
            self.held ^= {scope}
            self.change_hold(scope, place=scope in self.held)
        elif switch == "grace":
            self.grace = not self.grace
            self.run(policy.set_policy(self.db, {"grace_seconds": 3600 * self.grace}))
        elif switch == "brake":
            self.run(policy.set_policy(self.db, {"brake": pick % 3}))
        else:
            self.paused.discard(scope)
            self.run(policy.resume(self.db, scope, approve=True))

    def latest_claim(self, pick):
        return self.claims[-1 - pick % min(len(self.claims), 3)]

    @rule(owner=st.sampled_from(OWNERS), size=st.integers(1, 3), alone=st.booleans())
    def claim(self, owner, size, alone=False):
        attempts = f"SELECT coalesce(sum(attempt_count), 0) FROM {self.world.events_table}"
        before = self.run(self.db.fetchval(attempts))
        (reply,) = self.step(
            "claim",
            owner=owner,
            lease_seconds=600,
            types=TYPES,
            size=size,
            after_lane="",
            alone=alone,
            retries_before=None,
            permit=None,
        )
        assert self.run(self.db.fetchval(attempts)) - before == len(reply["events"]) <= size
        if reply["events"]:
            assert not self.stopped(reply["events"]), "an event behind a barrier was claimed"
            self.claims.append(claim := Claim(owner, reply["fence"], reply["events"]))
            claim.prepared = [row for row in items_on(self.step("prepare", claim, size=2, cursors=None)) if row["id"]]

    @precondition(lambda self: self.claims)
    @rule(pick=picks, storage_works=st.booleans(), budget=st.sampled_from([1, 4, 100]))
    def complete(self, pick, storage_works, budget):
        claim = self.latest_claim(pick)
        events, items, stamps = ([row[name] for row in claim.prepared] for name in ("event", "id", "stamp"))
        limits = {"rows": 100, "bytes": 10_000, "survey": False, "met": None}
        (check,) = self.step("check_sharing", claim, items=items, prefixes=self.prefixes(claim.prepared), **limits)
        checked = set(items) - set(check["changed"])
        assert not (claim.stale and (checked or check["held"])), "a stale owner was allowed a storage call"
        stopped = self.stopped(claim.events)
        assert not (stopped and (checked or check["held"])), "a storage call was allowed behind a barrier"
        before = self.everything() if stopped == set(claim.events) else None
        outcomes = self.remove_objects(claim.prepared, checked, set(check["locators"]), storage_works)
        removal = {"item_events": events, "items": items, "stamps": stamps, "outcomes": outcomes, "objects": []}
        self.step("complete", claim, closing=claim.events, **removal, stores=[], budget=budget)
        assert before is None or self.everything() == before, "a row was changed behind a barrier"

    @precondition(lambda self: self.claims)
    @rule(pick=picks, action=st.sampled_from(["continue", "wait", "retry"]))
    def settle(self, pick, action):
        claim = self.latest_claim(pick)
        verdicts = {event: {"action": action, "reason": "object_failed"} for event in claim.events}
        self.step("settle", claim, verdicts=verdicts, base=0, max=0)
        claim.stale = True

    @precondition(lambda self: self.claims)
    @rule(pick=picks)
    def renew(self, pick):
        self.step("renew", self.latest_claim(pick), lease_seconds=600)

    @precondition(lambda self: self.claims)
    @rule(pick=picks)
    def expire(self, pick):
        claim = self.latest_claim(pick)
        expire = f"UPDATE {self.world.events_table} SET lease_expires_at = now() WHERE fencing_token = $1"
        self.run(self.db.execute(expire, claim.fence))
        claim.stale = True

    @rule()
    def recover(self):
        self.step("recover", types=TYPES, size=100)

    @rule(owner=st.sampled_from(OWNERS))
    def release(self, owner):
        self.step("release", owner=owner)
        for claim in self.claims:
            claim.stale |= claim.owner == owner

    @invariant()
    def finished_events_never_change(self):
        for event in self.run(self.db.fetch(f"SELECT * FROM {self.world.events_table}")):
            record = (event["status"], event["updated_at"], event["safe_metadata"])
            if event["status"] in FINISHED or event["id"] in self.finished:
                assert self.finished.setdefault(event["id"], record) == record

    def teardown(self):
        try:
            self.lift_barriers()
            self.run(self.world.expire_leases())
            self.recover()
            for turn in range(100):
                self.catch_up()
                if not self.run(self.world.events("status <> ALL ($1)", FINISHED)):
                    break
                self.claim("last", 3, alone=turn % 2 == 1)
                self.complete(0, True, 100)
                self.settle(0, "continue")
            assert self.run(self.world.events("status <> ALL ($1)", FINISHED)) == 0, "the queue did not converge"
            self.finished_events_never_change()
            self.check_the_end()
        finally:
            self.run(self.transaction.rollback())
