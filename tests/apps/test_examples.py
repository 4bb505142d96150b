import pytest

from tests.support.docs import ROOT, snippets
from tests.support.process import run_command


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.stem)
async def test_a_ready_model_can_be_printed_and_its_page_shows_its_graph(path):
    assert (await run_command("model", "example", path.stem)).out == path.read_text()
    assert snippets(f"docs/apps/{path.stem}.md", "mermaid") == [(await run_command("model", "graph", path)).out]


@pytest.mark.parametrize(
    ("name", "hint"), [("rail", 'did you mean "rails"?'), ("../pyproject", "the ready models are django, langchain")]
)
async def test_an_unknown_ready_model_is_refused_with_a_hint(name, hint):
    done = await run_command("model", "example", name)
    assert (done.code, done.out) == (2, "") and hint in done.err
