import re
import tomllib

import pytest

from tests.support.docs import ROOT, page, snippets
from tests.support.process import run_command


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.stem)
async def test_a_ready_model_can_be_printed_and_its_page_shows_its_graph(path, tmp_path):
    """A variant for a store of vectors ends with its rules for them, and only those are drawn."""
    text = path.read_text()
    assert (await run_command("model", "example", path.stem)).out == text
    drawn = tmp_path / "model.toml"
    drawn.write_text(re.sub(r"(?s)\A.*?(?=\[\[tables\.\w+\.vectors)", "", text))
    name = path.stem if (ROOT / f"docs/apps/{path.stem}.md").exists() else path.stem.rpartition("-")[0]
    assert (await run_command("model", "graph", drawn)).out in snippets(f"docs/apps/{name}.md", "mermaid")


def test_the_models_of_open_webui_differ_only_in_their_vectors():
    def without_vectors(text):
        model = tomllib.loads(text)
        for table in model["tables"].values():
            table.pop("vectors", None)
            table["rows"] = [rule for rule in table.get("rows", ()) if rule["table"] != "document_chunk"]
        model["tables"].setdefault("memory", {"tenant": "user_id", "rows": []})
        return model

    def common_lines(text):
        return text.partition("# The vectors.")[0].splitlines()[1:]

    pgvector, chroma, qdrant = (page(f"examples/open-webui{end}.toml") for end in ("", "-chroma", "-qdrant"))
    assert without_vectors(pgvector) == without_vectors(chroma) == without_vectors(qdrant)
    assert common_lines(chroma) == common_lines(qdrant)
    assert [line for line in common_lines(chroma) if line not in pgvector and "memory" not in line] == []


@pytest.mark.parametrize(
    ("name", "hint"), [("rail", 'did you mean "rails"?'), ("../pyproject", "the ready models are django, langchain")]
)
async def test_an_unknown_ready_model_is_refused_with_a_hint(name, hint):
    done = await run_command("model", "example", name)
    assert (done.code, done.out) == (2, "") and hint in done.err
