import re
import runpy

import yaml

from reconciler.hosts.nodease.schema import NODEASE
from reconciler.reasons import EventType
from reconciler.settings import Settings
from tests.support.docs import ROOT, anchors, page, snippets

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "DEVELOPERS.md", *MANUAL]


def test_the_generated_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "scripts/generate-reference"))["pages"]().items():
        assert path.read_text() == text, "run scripts/generate-reference"


def test_every_setting_is_documented_with_its_default():
    tables = page("docs/reference/settings.md") + page("docs/nodease/operations.md#the-journal")
    documented = dict(re.findall(r"^\| `([A-Z0-9_]+)` \| `?(.*?)`? \|", tables, re.MULTILINE))
    defaults = {name.upper(): str(field.default) for name, field in Settings.model_fields.items()}
    assert documented == {name: text.replace("None", "none") for name, text in defaults.items()} | {
        "EVENT_TYPES": "all"
    }


def test_every_event_type_and_index_is_documented():
    text = page("docs/nodease/overview.md") + page("docs/internals/architecture.md")
    assert [kind for kind in EventType if f"`{kind}`" not in text] == []
    assert re.findall(r"^\| `(ix_\w+)`", text, re.MULTILINE) == [index.name for index in NODEASE.indexes()]


def test_a_models_user_does_not_meet_nodease():
    pages = [path for path in MANUAL if path.parent.name not in ("nodease", "internals")]
    assert [path.name for path in pages if "nodease" in path.read_text().lower()] == []


def test_every_page_that_a_message_or_an_alert_names_exists():
    for pattern in ("reconciler/**/*.py", "sql/**/*.sql", "examples/*.toml", "deploy/**/*.y*ml"):
        for path in ROOT.glob(pattern):
            for file, anchor in re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", path.read_text()):
                assert (ROOT / file).exists() and (not anchor or anchor in anchors(file)), (path.name, file, anchor)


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
    (locators,), (query,) = snippets("docs/nodease/operations.md", "sql"), snippets("docs/guides/alerts.md", "sql")
    rows = await world.db.fetch(locators.replace(":'organization_id'", "$1"), world.org.id)
    assert [row["file_path"] for row in rows] == ["../a.pdf"]
    assert holder.connection.get_server_pid() in [row["pid"] for row in await world.db.fetch(query)]
