import re

import yaml

from reconciler.hosts.nodease.schema import NODEASE
from reconciler.reasons import EventType, Reason
from reconciler.settings import Settings
from reconciler.telemetry.metrics import Backlog, Metrics
from tests.support.docs import ROOT, anchors, page, snippets

PAGES = [ROOT / "README.md", ROOT / "DEVELOPERS.md", *ROOT.glob("docs/**/*.md")]


def test_every_reason_is_documented_with_its_remedy():
    documented = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", page("docs/reasons.md"), re.MULTILINE))
    assert documented == {reason: reason.remedy for reason in Reason}


def test_every_setting_is_documented_with_its_default():
    documented = dict(re.findall(r"^\| `(\w+)` \| `?(.*?)`? \|", page("docs/configuration.md"), re.MULTILINE))
    defaults = {name.upper(): str(field.default) for name, field in Settings.model_fields.items()}
    assert documented == {name: text.replace("None", "none") for name, text in defaults.items()} | {
        "EVENT_TYPES": "all"
    }


def test_every_event_type_is_documented():
    assert [kind for kind in EventType if f"| `{kind}`" not in page("docs/data-model.md")] == []


def test_every_metric_and_index_is_documented():
    metrics = Metrics()
    metrics.publish(Backlog())
    names = [family.name for family in metrics.registry.collect() if family.name.startswith("reconciler_")]
    assert [name for name in names if f"`{name.removeprefix('reconciler_')}" not in page("docs/operations.md")] == []
    assert re.findall(r"^\| `(ix_\w+)`", page("docs/data-model.md"), re.MULTILINE) == [
        index.name for index in NODEASE.indexes()
    ]


def test_links_and_named_tests_exist():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    for path in PAGES:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            assert target.exists() and (not anchor or anchor in anchors(target)), (path.name, file, anchor)
        for name in re.findall(r"`(test_\w+)`", path.read_text()):
            assert f"def {name}(" in tests, name


def test_the_operators_rules_are_the_tested_ones():
    resource = yaml.safe_load(page("deploy/k8s/components/prometheus-operator/prometheusrule.yaml"))
    assert resource["spec"] == yaml.safe_load(page("deploy/prometheus/rules.yml"))


async def test_the_runbooks_queries_find_locators_and_a_transaction_that_holds_rows(world):
    holder = await world.in_transaction()
    await holder.add_kb()
    await world.deleted("../a.pdf")
    locators, query = snippets("docs/operations.md", "sql")
    rows = await world.db.fetch(locators.replace(":'organization_id'", "$1"), world.org.id)
    assert [row["file_path"] for row in rows] == ["../a.pdf"]
    assert holder.connection.get_server_pid() in [row["pid"] for row in await world.db.fetch(query)]
