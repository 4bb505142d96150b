"""A draft as a model's file. Each rule has its own heading, so a suggestion works wherever it is uncommented."""

import tomlkit

from reconciler.hosts.model.draft.guesses import Draft, FilesGuess, RowsGuess, VectorsGuess
from reconciler.hosts.model.file import MAX_RULES
from reconciler.hosts.model.mistakes import place, printable, quoted, rule_lines

NO_RULE = "No rule is switched on yet. Uncomment a suggestion or write a rule before you run `reconciler model check`."


def as_toml(draft: Draft) -> str:
    certain = [guess for guess in draft.of_stores if not guess.doubt]
    head = [
        "# A draft, made from samples. Read every rule, because each one deletes what it names.",
        "# A column that is empty or was not sampled is missing here, and only a declared column keeps a file.",
        *(f"# Not examined: {printable(subject)}, because {cause}." for subject, cause in draft.skipped.items()),
        *(f"# {sentence}" for sentence in draft.seen),
        *([] if certain else [f"# {NO_RULE}"]),
    ]
    blocks = [head, *map(_block, certain[:MAX_RULES])]
    blocks += (_block(guess._replace(doubt=f"a model has at most {MAX_RULES} rules")) for guess in certain[MAX_RULES:])
    blocks += (_block(guess) for guess in draft.of_stores if guess.doubt)
    blocks += (_soft_delete(table, condition) for table, condition in draft.soft_deletes.items())
    for table in dict.fromkeys([*draft.vector_tables, *(guess.target for guess in draft.rows)]):
        guesses = [guess for guess in draft.rows if guess.target == table]
        cleaned = "no foreign key deletes" if table in draft.vector_tables else "a foreign key deletes only at times"
        advice = "Uncomment each rule whose table owns them." if guesses else "No owner was found: write a `rows` rule."
        blocks += [[f"# {quoted(table)} holds vectors that {cleaned}. {advice}"], *map(_rows, guesses)]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _block(guess: FilesGuess | VectorsGuess) -> list[str]:
    notes, rule = _files(guess) if isinstance(guess, FilesGuess) else _vectors(guess)
    if guess.doubt:
        return [*notes, f"# This is only a suggestion, because {guess.doubt}.", *(f"# {line}" for line in rule)]
    return notes + rule


def _files(guess: FilesGuess) -> tuple[list[str], list[str]]:
    outcome = "lead to objects" if guess.under else "name an object"
    notes = [f"# {guess.found} of {guess.sampled} sampled values {outcome}."]
    if guess.borrows_from:
        notes.append(f"# They belong to rows of {quoted(guess.borrows_from)}, so this rule only keeps them.")
    if guess.shared:
        notes.append("# Many rows share one value. If it is a default or a placeholder, list it in `keep`.")
    flags = {"owns": False if guess.borrows_from else None, "optional": guess.optional or None}
    return notes, rule_lines(guess.table, "files", at=guess.at, under=guess.under, store=guess.store, **flags)


def _vectors(guess: VectorsGuess) -> tuple[list[str], list[str]]:
    what = "collections are named after" if guess.drop else "values in records belong to"
    keys = {key: getattr(guess, key) or None for key in ("store", "collection", "drop", "where", "id", "optional")}
    note = f"# {guess.found} of {guess.sampled} sampled {what} a row of {quoted(guess.table)}."
    return [note], rule_lines(guess.table, "vectors", **keys)


def _rows(guess: RowsGuess) -> list[str]:
    note = f"{guess.found} of {guess.sampled} sampled values are keys of {quoted(guess.table)}."
    return [f"# {line}" for line in (note, *rule_lines(guess.table, "rows", table=guess.target, where=guess.where))]


def _soft_delete(table: str, condition: dict[str, object]) -> list[str]:
    inline = tomlkit.inline_table()
    inline.update(condition)
    return [
        f"# {quoted(table)} seems to mark its rows as deleted. Uncomment this to clean up after those rows too, and",
        "# make `grace` as long as the application lets its users take a delete back.",
        f"# [{place(('tables', table))}]",
        f"# deleted_when = {printable(inline.as_string())}",
        '# grace = "30d"',
    ]
