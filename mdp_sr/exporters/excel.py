"""A policy as a small sheet: the answers from cell A1 down, then their inputs and steps in column B.

Cells are used where names might be: Excel's names ignore letter case, and cannot be r, c, h1 or mu2.
"""

from collections.abc import Iterable
from pathlib import Path

from mdp_sr.exporters.cells import SIGNS, CellWriter, cell_formula
from mdp_sr.exporters.notes import described, notes
from mdp_sr.forms.statements import Check, Input
from mdp_sr.formula import Formula
from mdp_sr.formula.names import one_line
from mdp_sr.policy import Policy
from mdp_sr.policy.ranges import with_slack
from mdp_sr.policy.task_forms import Direct, Ranking
from mdp_sr.runtime import atomic_path

Cell = str | float | None


class Sheet:
    """Rows of cells. Users' text only ever follows a word of ours, so it cannot become a formula."""

    def __init__(self, answers: int) -> None:
        self.rows: list[list[Cell]] = [[] for _ in range(answers)]

    def add(self, *cells: Cell) -> str:
        """Append a row, and return its cell in column B."""
        self.rows.append(list(cells))
        return f"B{len(self.rows)}"

    def step(self, text: str) -> str:
        return self.add("step", cell_formula(text))

    def add_notes(self, notes: list[str]) -> None:
        self.add()
        for note in (note for note in notes if note != "Tested range:"):
            self.add(f"Range: {note.strip()}" if note.startswith("  ") else note)

    def text(self) -> str:
        """Tab-separated, to be pasted at A1."""
        lines = ("\t".join("" if cell is None else str(cell) for cell in row) for row in self.rows)
        return "".join(f"{line}\n" for line in lines)

    def save(self, path: str | Path) -> None:
        from openpyxl import Workbook

        book = Workbook()
        for row in self.rows:
            book.active.append(row)
        book.active.column_dimensions["A"].width = 24
        with atomic_path(path) as temporary:
            book.save(temporary)


def sheet_of(policy: Policy) -> Sheet:
    signature, task = policy.signature, policy.signature.task
    noun = "estimate of" if signature.quantity_name else "threshold"
    meanings = [f"the {noun} {one_line(key)}. Its inputs go in column B." for key in signature.outputs]
    for name in task.actions if task else ():
        meanings.append(f"{name} of the action to take. Fill in the empty input cells.")
    sheet = Sheet(len(meanings))
    for row, meaning in enumerate(meanings, 1):
        sheet.add(f"Cell A{row} is {meaning}")
    sheet.add()
    parts = [*policy.expanded.values(), *map(policy.level, signature.outputs)]
    needed = signature.inputs(name for part in parts for name in part.names)
    ranged = (name for text in policy.tested_ranges for name in signature.quantity(text).names)
    inputs = [*needed, *(item for item in signature.inputs(ranged, checked=False) if item not in needed)]
    cells = {}
    for item in inputs:
        about = [f"about it: {text}"] if (text := described(signature, item)) else []
        cells[item.name] = sheet.add(f"input {item.name}", item.default, *about)
    sheet.add()
    writer = CellWriter(cells, sheet.step)
    answers = _levels(policy, needed, sheet, writer)
    if isinstance(task, Ranking):
        answers += _choice(policy, task, sheet, cells)
    for key, ends in task.columns.items() if isinstance(task, Direct) else ():
        low, high = map(writer.number, ends)
        filled = f"COUNT({','.join(cells.values())})={len(cells)}" if cells else "TRUE()"
        clipped = f"MIN(MAX(IFERROR({writer.text(policy.expanded[key])},0),{low}),{high})"
        answers.append(cell_formula(f"IF({filled},{clipped},NA())"))
    sheet.rows[: len(answers)] = [[answer] for answer in answers]
    if policy.ranges:
        sheet.add("in the tested range", cell_formula(f"IFERROR(AND({range_tests(policy, writer)}),FALSE())"))
    sheet.add_notes(notes(policy))
    return sheet


def _levels(policy: Policy, needed: Iterable[Input], sheet: Sheet, writer: CellWriter) -> list[str]:
    if not policy.signature.outputs:
        return []
    tests, answers = [test for item in needed for test in validity(item, writer)], []
    valid = sheet.add("inputs are valid", cell_formula(f"AND({','.join(tests) or 'TRUE()'})"))
    for key in policy.signature.outputs:
        guards = guard_tests(policy.guards[key], writer)
        holds = f"AND({','.join([valid, *guards])})" if guards else valid
        level = policy.level(key)
        # A choice among arguments repeats the rounded formula.
        if level.op == "where" and not policy.signature.quantity_name:
            writer.names["<level>"] = sheet.step(writer.text(level.args[0].args[0]))
            level = policy.lowering.on_offer(key, Formula("name", name="<level>"))
        answers.append(cell_formula(f"IF({holds},{writer.text(level)},NA())"))
        value = writer.text(policy.expanded[key])
        sheet.add(f"value of {one_line(key)}", cell_formula(f"IF({holds},{value},NA())"))
    return answers


def validity(item: Input, writer: CellWriter) -> list[str]:
    cell = writer.names[item.name]
    tests = [f"ISNUMBER({cell})"]
    tests += [f"{cell}{SIGNS[op]}{writer.text(end)}" for op, end in item.bounds.items()]
    return [*tests, f"{cell}=INT({cell})"] if item.whole else tests


def guard_tests(guards: Iterable[Check], writer: CellWriter) -> list[str]:
    return [f"{writer.text(guard.condition)}=1" for guard in guards]


def range_tests(policy: Policy, writer: CellWriter) -> str:
    tests = []
    for quantity, span in policy.tested_ranges.items():
        text, (low, high) = writer.text(policy.signature.quantity(quantity)), with_slack(span)
        tests += [f"{text}>={low:.15G}", f"{text}<={high:.15G}"]
    return ",".join(tests)


def _choice(policy: Policy, ranking: Ranking, sheet: Sheet, cells: dict[str, str]) -> list[str]:
    """Add a row for each action, and give the cell that picks each action variable from the best row."""
    from openpyxl.utils import get_column_letter

    formula, actions = policy.formula, ranking.actions
    ahead = [name for name in ranking.ahead if name in formula.names]
    columns = {name: get_column_letter(n) for n, name in enumerate([*actions, *ahead], 4)}
    sheet.add("action", "index", "tie-break", *(f"its {n}" for n in actions), *(f"input {n}" for n in ahead))
    first = len(sheet.rows) + 1
    for position, values in enumerate(ranking.choices.T.tolist()):
        sheet.add(position, None, None, *values)
    last = len(sheet.rows)
    indices, draws = (f"{column}{first}:{column}{last}" for column in "BC")
    for row in range(first, last + 1):
        writer = CellWriter(cells | {name: f"{column}{row}" for name, column in columns.items()}, sheet.step)
        sheet.rows[row - 1][1:3] = [
            cell_formula(f'IFERROR({writer.text(formula)},"undefined")'),
            cell_formula(f"IF(OR(COUNT({indices})=0,B{row}=MAX({indices})),RAND(),-1)"),
        ]
    spans = {name: f"{column}{first}:{column}{last}" for name, column in columns.items()}
    inputs = [*cells.values(), *(spans[name] for name in ahead)]
    count = len(cells) + len(ahead) * ranking.count
    filled = f"COUNT({','.join(inputs)})={count}" if inputs else "TRUE()"
    best = f"MATCH(MAX({draws}),{draws},0)"
    return [cell_formula(f"IF({filled},INDEX({spans[name]},{best}),NA())") for name in actions]
