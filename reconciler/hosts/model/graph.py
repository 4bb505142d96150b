"""Who owns what, as a Mermaid flowchart. It needs only the model's text."""

import re
from collections.abc import Iterator

from reconciler.durations import format_duration
from reconciler.hosts.model.file import DeclaredModel, DeclaredTable
from reconciler.hosts.model.rules.condition_schema import written
from reconciler.text import printable

# All but what neither Mermaid, HTML nor Markdown gives a meaning within quotes.
_SPECIAL = re.compile(r"[^\w {}/.,=-]|(?<![^\W_])_|_(?![^\W_])|^[- ]|[.](?= )")


def mermaid(model: DeclaredModel) -> Iterator[str]:
    tables: dict[str, str] = {}
    things: list[str] = []
    arrows: list[str] = []

    def table(name: str) -> str:
        return tables.setdefault(name.removeprefix("public."), f"t{len(tables) + 1}")

    facts = {table(name): list(_facts(declared)) for name, declared in model.tables.items()}
    for name, declared in model.tables.items():
        for kind, _, section in declared.rules():
            sketch = kind.sketch(section)
            if sketch.table:
                target = table(sketch.table)
            else:
                things.append(f'{(target := f"o{len(things) + 1}")}[("{_text(*sketch.thing)}")]')
            when = [f"when {written(condition)}"] if (condition := getattr(section, "when", None)) else []
            label = f'|"{_text(*sketch.label, *when)}"|' if sketch.label or when else ""
            arrows.append(f"{table(name)} {'-->' if sketch.owns else '-.->'}{label} {target}")
            for verb, column in sketch.keepers:
                keeper, _, column_name = column.rpartition(".")
                arrows.append(f'{table(keeper)} -.->|"{_text(f"{column_name} {verb}")}"| {target}')
    yield "flowchart LR"
    yield from (f'  {id}["{_text(name, *facts.get(id, ()))}"]' for name, id in tables.items())
    yield from (f"  {line}" for line in dict.fromkeys((*things, *arrows)))


def _facts(table: DeclaredTable) -> Iterator[str]:
    if table.deleted_when:
        yield f"deleted when {written(table.deleted_when)}"
    if table.grace:
        yield f"grace {format_duration(table.grace)}"


def _text(*lines: str) -> str:
    return "<br>".join(_SPECIAL.sub(lambda it: f"#{ord(it[0])};", printable(line)) or " " for line in lines)
