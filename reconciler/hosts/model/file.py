"""Reading a model's file, and finding every mistake that can be seen without a database."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationError, create_model
from pydantic_core import ErrorDetails

from reconciler.durations import parse_duration
from reconciler.errors import UsageError
from reconciler.hosts.model.mistakes import Mistake, place, printable, quoted, refusal, suggestion
from reconciler.hosts.model.rules import KINDS, Rule
from reconciler.hosts.model.rules.condition_schema import DeclaredCondition
from reconciler.hosts.model.rules.schema import Section, Text

MAX_BYTES = 256 * 1024
MAX_RULES = 500
MAX_KEY_PARTS = 100

_TOO_LARGE = f"the model is larger than the limit of {MAX_BYTES // 1024} KiB"
# Strings and comments. None needs its end, so that each character is read once.
_FREE_TEXT = re.compile(
    "|".join(
        [
            r'"""(?:\\.|[^"\\]|"(?!""))*+"{0,5}',
            r"'''(?:[^']|'(?!''))*+'{0,5}",
            r'"(?:\\.|[^"\\\n])*+"?',
            r"'[^'\n]*+'?",
            r"#[^\n]*+",
        ]
    ),
    re.DOTALL,
)


def _seconds(value: object) -> float:
    return parse_duration(str(value))


def _entry(text: str) -> str:
    if "->" not in text and ":" not in text:
        raise ValueError('must be an entry that `model check` prints, such as "history.path -> doc"')
    return text


class _Table(Section):
    tenant: Text | None = None
    # In seconds.
    grace: Annotated[float, BeforeValidator(_seconds)] = 0
    deleted_when: DeclaredCondition | None = None

    def rules(self) -> Iterator[tuple[type[Rule], int, Section]]:
        """Each with its kind, and its number among those."""
        for key, kind in KINDS.items():
            yield from ((kind, number, each) for number, each in enumerate(getattr(self, key)))


if TYPE_CHECKING:
    DeclaredTable = _Table
else:
    _LISTS = {key: (list[kind.section], []) for key, kind in KINDS.items()}
    DeclaredTable = create_model("DeclaredTable", __base__=_Table, **_LISTS)


class DeclaredModel(Section):
    # In seconds.
    min_age: Annotated[float, BeforeValidator(_seconds)] = parse_duration("5m")
    ignore: list[Annotated[Text, AfterValidator(_entry)]] = []
    tables: dict[Text, DeclaredTable] = {}


def read(path: Path) -> str:
    name = printable(str(path))
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read the model {name}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(_TOO_LARGE)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"the model {name} is not UTF-8 text (line {line}): save it as UTF-8") from None


def _refuse_long_keys(source: str) -> None:
    """tomllib's time and memory grow with the square of a dotted key's parts."""
    bare = _FREE_TEXT.sub(lambda text: "\n" * text[0].count("\n"), source)
    for number, line in enumerate(bare.split("\n"), 1):
        if any(key.count(".") >= MAX_KEY_PARTS for key in re.split("[=,]", line)):
            raise UsageError(f"the model is nested too deeply: line {number} has a key of over {MAX_KEY_PARTS} parts")


def parse(source: str) -> DeclaredModel:
    if len(source.encode()) > MAX_BYTES:
        raise UsageError(_TOO_LARGE)
    _refuse_long_keys(source)
    try:
        declared = DeclaredModel.model_validate(tomllib.loads(source))
    except ValidationError as error:
        raise refusal(source, [_mistake(each) for each in error.errors()]) from None
    except ValueError as error:
        raise UsageError(f"the model is not valid TOML: {printable(str(error))}") from None
    except RecursionError:
        raise UsageError("the model is nested too deeply") from None

    count = sum(len(list(table.rules())) for table in declared.tables.values())
    if not count:
        raise UsageError(
            "the model has no rule: give a table `files`, `rows` or `vectors`, or start from `model draft`"
        )
    if count > MAX_RULES:
        raise UsageError(f"the model has {count} rules, and the limit is {MAX_RULES}")
    return declared


_MESSAGES = {
    "missing": "is required",
    "string_type": "must be text in quotes",
    "bool_type": "must be true or false, without quotes",
    "list_type": "must be a list in square brackets",
    "dict_type": "must be a table of keys and values",
    "model_type": "must be a table of keys and values",
}


def _mistake(error: ErrorDetails) -> Mistake:
    path = error["loc"][:-1] if error["loc"][-1:] == ("[key]",) else error["loc"]
    if error["type"] == "value_error":
        return Mistake(path, str(error["ctx"]["error"]))
    if error["type"] == "extra_forbidden":
        section: type[Section] = DeclaredModel if len(path) == 1 else DeclaredTable
        if len(path) > 3:
            section = KINDS[str(path[2])].section
        keys = section.model_fields
        if path[-1] == "ignore":
            return Mistake(path, "belongs at the top of the file, above the first heading in square brackets")
        if len(path) > 3 and path[-1] in _Table.model_fields:
            return Mistake(path, f"belongs to the table, so put it right under [{place(path[:2])}]")
        if len(path) == 3 and path[-1] == "when":
            return Mistake(path, 'belongs in a rule under `files`, `rows` or `vectors`; did you mean "deleted_when"?')
        message = "is not a known key" + (suggestion(str(path[-1]), keys) or f"; the keys here are {', '.join(keys)}")
    else:
        message = _MESSAGES.get(error["type"], error["msg"])

    if len(path) == 3 and isinstance(error["input"], dict):
        is_table = error["input"].keys() & DeclaredTable.model_fields.keys()
        if error["type"] == "list_type" and not is_table:
            message = f"is a list of rules, so its heading needs two brackets: [[{place(path)}]]"
        elif is_table or not error["input"]:
            message = f"a table's name with a schema needs quotes: [tables.{quoted(f'{path[1]}.{path[2]}')}]"
    return Mistake(path, message)
