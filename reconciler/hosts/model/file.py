"""Reading a model's file, and finding every mistake that can be seen without a database."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from reconciler.durations import parse_duration
from reconciler.errors import UsageError
from reconciler.hosts.model import templates
from reconciler.hosts.model.mistakes import Mistake, place, printable, quoted, refusal, suggestion

MAX_BYTES = 256 * 1024
MAX_RULES = 500
MAX_WHERE_COLUMNS = 16

_TOO_LARGE = f"the model is larger than the limit of {MAX_BYTES // 1024} KiB"


def _text(text: str) -> str:
    if not text:
        raise ValueError("must not be empty")
    if "\0" in text:
        raise ValueError("holds a NUL character, which PostgreSQL cannot store")
    return text


def _template(text: str) -> str:
    templates.split(text)
    return text


def _locator_template(text: str) -> str:
    if not templates.names_a_column(text):
        raise ValueError('must name a column in braces, as in "{path}"')
    return text


def _seconds(value: object) -> float:
    return parse_duration(str(value))


def _scalar_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int) else value


def _dotted_keys(table: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in _dotted_keys(value))
        else:
            yield key, value


def _flattened(where: object) -> object:
    """TOML reads `metadata.file_id = ...` without quotes as a table inside a table."""
    if not isinstance(where, dict):
        return where
    pairs = list(_dotted_keys(where))
    if len(dict(pairs)) < len(pairs):
        raise ValueError("names a column twice")
    return dict(pairs)


def _selective(where: dict[str, str]) -> dict[str, str]:
    if len(where) > MAX_WHERE_COLUMNS:
        raise ValueError(f"may compare at most {MAX_WHERE_COLUMNS} columns")
    if not any(map(templates.names_a_column, where.values())):
        raise ValueError('needs a value that names a column of the deleted row in braces, as in { file_id = "{id}" }')
    return where


def _entry(text: str) -> str:
    if "->" not in text and ":" not in text:
        raise ValueError('must be an entry that `model check` prints, such as "history.path -> doc"')
    return text


Text = Annotated[str, AfterValidator(_text)]
WhereValue = Annotated[Text, AfterValidator(_template), BeforeValidator(_scalar_as_text)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class DeclaredFiles(_Section):
    at: Annotated[Text, AfterValidator(_locator_template)]
    store: Literal["local", "s3"] | None = None
    keep: list[Text] = []
    optional: bool = False

    @model_validator(mode="after")
    def _has_a_store(self) -> Self:
        first = templates.split(self.at)[0]
        if isinstance(first, str):
            relative = not first.startswith("/") and ":" not in first
        else:
            relative = first.name.endswith("|basename")
        if relative and not self.store:
            raise ValueError('renders a relative name, so it needs store = "local" or store = "s3"')
        return self


class DeclaredRows(_Section):
    table: Text
    where: Annotated[dict[Text, WhereValue], BeforeValidator(_flattened), AfterValidator(_selective)]
    unless: list[Text] = []
    unless_mentioned: list[Text] = []
    sweep: bool = False
    derived: bool | None = None
    optional: bool = False


class DeclaredTable(_Section):
    tenant: Text | None = None
    files: list[DeclaredFiles] = []
    rows: list[DeclaredRows] = []


class DeclaredModel(_Section):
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


def parse(source: str) -> DeclaredModel:
    if len(source.encode()) > MAX_BYTES:
        raise UsageError(_TOO_LARGE)
    try:
        declared = DeclaredModel.model_validate(tomllib.loads(source))
    except ValidationError as error:
        raise refusal(source, [_mistake(each) for each in error.errors()]) from None
    except ValueError as error:
        raise UsageError(f"the model is not valid TOML: {printable(str(error))}") from None
    except RecursionError:
        raise UsageError("the model is nested too deeply") from None

    count = sum(len(table.files) + len(table.rows) for table in declared.tables.values())
    if not count:
        raise UsageError("the model has no rule: give a table `files` or `rows`, or start from `model draft`")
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
    "literal_error": 'must be "local" or "s3"',
}


def _mistake(error: ErrorDetails) -> Mistake:
    path = error["loc"][:-1] if error["loc"][-1:] == ("[key]",) else error["loc"]
    if error["type"] == "value_error":
        return Mistake(path, str(error["ctx"]["error"]))
    if error["type"] == "extra_forbidden":
        section: type[_Section] = DeclaredModel if len(path) == 1 else DeclaredTable
        if len(path) > 3:
            section = DeclaredFiles if path[2] == "files" else DeclaredRows
        keys = section.model_fields
        if path[-1] == "ignore":
            return Mistake(path, "belongs at the top of the file, above the first heading in square brackets")
        message = "is not a known key" + (suggestion(str(path[-1]), keys) or f"; the keys here are {', '.join(keys)}")
    else:
        message = _MESSAGES.get(error["type"], error["msg"])

    if len(path) == 3 and isinstance(error["input"], dict):
        if error["type"] == "list_type" and not error["input"].keys() & DeclaredTable.model_fields.keys():
            message = f"is a list of rules, so its heading needs two brackets: [[{place(path)}]]"
        else:
            message = f"a table's name with a schema needs quotes: [tables.{quoted(f'{path[1]}.{path[2]}')}]"
    return Mistake(path, message)
