"""Comparing texts as a column's type compares its values.

Everything that a rule reads becomes text, so that the application can retype any column. Two texts can stand for one
value, as `Bob` and `bob` do in a citext column. A *fold* gives all such texts one spelling.
"""

from typing import Literal, NamedTuple

from reconciler.hosts.model import sql
from reconciler.hosts.model.tables import EACH, Field, Table, Template, fields

Fold = Literal["uuid", "number", "case"]
_FOLDS: dict[Fold, str] = {
    "uuid": "knowledge_lifecycle.uuid_text({})",
    "number": "knowledge_lifecycle.number_text({})",
    "case": 'lower({} COLLATE "default")',
}
_FOLD_OF_TYPE: dict[str, Fold] = {
    "uuid": "uuid",
    "citext": "case",
    "bytea": "case",
    "int2": "number",
    "int4": "number",
    "int8": "number",
    "numeric": "number",
}


class Comparison(NamedTuple):
    folds: frozenset[Fold] = frozenset()
    # As SQL, if it takes different texts for equal.
    collation: str | None = None

    def __or__(self, other: "Comparison") -> "Comparison":
        """What either takes for equal."""
        return Comparison(self.folds | other.folds, self.collation or other.collation)

    def of_parts(self) -> "Comparison":
        """What still holds of a text that was cut from a value, or that has one inside."""
        return Comparison(self.folds & ANY_CASE.folds, self.collation)

    def fold(self, text: str) -> str:
        for name, template in _FOLDS.items():
            if name in self.folds:
                text = f'({template.format(text)} COLLATE "C")'
        return text

    def collated(self, text: str) -> str:
        return f"""{text} COLLATE {self.collation or '"C"'}"""

    def equal(self, one: str, other: str) -> str:
        return f"{self.collated(self.fold(one))} = {self.collated(self.fold(other))}"

    def spelling(self, text: str) -> str:
        """A text that equal values share, although it need not be one of theirs."""
        return f"hashtextextended({self.collated(self.fold(text))}, 0)::text" if self.collation else self.fold(text)


EXACT = Comparison()
ANY_CASE = Comparison(frozenset({"case"}))


def of(table: Table, field: Field) -> Comparison:
    column = table.columns[field.column]
    is_element = column.kind == "array" and field.keys == (EACH,)
    if field.keys and not is_element:
        return EXACT
    # An array's type is named after its elements'.
    fold = _FOLD_OF_TYPE.get(column.type.removeprefix("_") if is_element else column.type)
    whole = Comparison(frozenset([fold] if fold else []), column.collation)
    return whole.of_parts() if field.filters else whole


def of_whole(table: Table, template: Template) -> Comparison:
    """For a text that the template has rendered, in which its fields can no longer be told apart."""
    result = EXACT
    for field in fields(template):
        result |= of(table, field).of_parts()
    return result


def of_link(table: Table, link: Field, target: Table, key: Field) -> Comparison:
    """As either's type compares them."""
    comparison = of(table, link) | of(target, key)
    return comparison if is_known(table, link) and is_known(target, key) else comparison | ANY_CASE


def is_folded(table: Table, field: Field) -> bool:
    """Whether no fold changes the field's text."""
    return field == Field(field.column) and table.columns[field.column].kind in ("uuid", "integer", "bytea")


def folded_text(table: Table, field: Field, row: str, comparison: Comparison) -> str:
    text = sql.value_of(field, row)
    return text if is_folded(table, field) else comparison.fold(text)


def is_known(table: Table, field: Field) -> bool:
    """Whether of() says how the column's type compares any text."""
    column = table.columns[field.column]
    return bool(field.keys) or column.kind == "text" or column.type in (*_FOLD_OF_TYPE, "enum")
