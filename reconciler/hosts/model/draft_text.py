"""A draft as a model's file. Each rule has its own heading, so a suggestion works wherever it is uncommented."""

from reconciler.hosts.model.draft import Draft, FilesGuess, RowsGuess
from reconciler.hosts.model.file import MAX_RULES
from reconciler.hosts.model.mistakes import printable, quoted, rule_lines

NO_RULE = "No rule is switched on yet. Uncomment a suggestion or write a rule before you run `reconciler model check`."


def as_toml(draft: Draft) -> str:
    certain = [guess for guess in draft.files if not guess.doubt]
    head = [
        "# A draft, made from samples. Read every rule, because each one deletes what it names.",
        "# A column that is empty or was not sampled is missing here, and only a declared column keeps a file.",
        *(f"# Not examined: {printable(subject)}, because {cause}." for subject, cause in draft.skipped.items()),
        *([] if certain else [f"# {NO_RULE}"]),
    ]
    blocks = [head, *map(_files, certain[:MAX_RULES])]
    blocks += (_files(guess._replace(doubt=f"a model has at most {MAX_RULES} rules")) for guess in certain[MAX_RULES:])
    blocks += (_files(guess) for guess in draft.files if guess.doubt)
    for table in dict.fromkeys([*draft.vector_tables, *(guess.target for guess in draft.rows)]):
        guesses = [guess for guess in draft.rows if guess.target == table]
        cleaned = "no foreign key deletes" if table in draft.vector_tables else "a foreign key deletes only at times"
        advice = "Uncomment each rule whose table owns them." if guesses else "No owner was found: write a `rows` rule."
        blocks += [[f"# {quoted(table)} holds vectors that {cleaned}. {advice}"], *map(_rows, guesses)]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _files(guess: FilesGuess) -> list[str]:
    notes = [f"# {guess.found} of {guess.sampled} sampled values name an object."]
    if guess.shared:
        notes.append("# Many rows share one value. If it is a default or a placeholder, list it in `keep`.")
    rule = rule_lines(guess.table, "files", at=guess.at, store=guess.store)
    if guess.doubt:
        return [*notes, f"# This is only a suggestion, because {guess.doubt}.", *(f"# {line}" for line in rule)]
    return notes + rule


def _rows(guess: RowsGuess) -> list[str]:
    note = f"{guess.found} of {guess.sampled} sampled values are keys of {quoted(guess.table)}."
    return [f"# {line}" for line in (note, *rule_lines(guess.table, "rows", table=guess.target, where=guess.where))]
