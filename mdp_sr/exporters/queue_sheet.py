"""An index as a sheet: the action in A1, its queue in A2, and at the foot a row for each queue."""

from mdp_sr.exporters.cells import CellWriter, cell_formula
from mdp_sr.exporters.excel import Cell, Sheet, guard_tests, range_tests, validity
from mdp_sr.exporters.notes import described, notes
from mdp_sr.forms.statements import formulas_of, walk
from mdp_sr.formula.names import one_line
from mdp_sr.models.queues import MAX_QUEUES
from mdp_sr.policy import Policy

ROWS = 30
"""Of queues, as written. The ranges reach further, so that a user can fill the last row down."""
_ROW, _FIRST, _LAST = "\x01", "\x02", "\x03"
"""Row numbers, until the table has its place. No text of a user's holds these."""
_LONGEST_TEXT = 120


def sheet_of(policy: Policy) -> Sheet:
    return _Table(policy).sheet


class _Table:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.sheet, signature = policy, Sheet(2), policy.signature
        (ranking, deciding, *_), ((key, formula),) = policy.functions, policy.expanded.items()
        self.columns: list[tuple[str, Cell]] = [("queue", None)]
        sheet, cells = self.sheet, dict[str, str]()
        sheet.add(
            "Cell A1 is the action, and A2 its queue. Inputs go in column B, and in the table at the foot."
        )
        sheet.add(f"For more than {ROWS} queues, up to {MAX_QUEUES:,}, copy the table's last row downwards.")
        sheet.add()
        self.count = self._cell("input queues", None, "about it: how many rows of the table count")
        inputs = signature.inputs(item.name for function in policy.functions for item in function.inputs)
        for item in inputs:
            if item.each:
                cells[item.name] = self._column(f"input {item.name}", item.default)
            else:
                about = f"about it: {described(signature, item)}"
                cells[item.name] = self._cell(f"input {item.name}", item.default, about)
        sheet.add()
        # What is the same for all queues may not refer to a row of the table.
        self.own = CellWriter(cells, lambda text: self._computed("step", text))
        self.shared = CellWriter(cells, sheet.step)
        used = [f for function in policy.functions for part in walk(function.body) for f in formulas_of(part)]
        used += [bound for item in inputs for bound in item.bounds.values()]
        for total in dict.fromkeys(total for part in used for total in part.totals):
            terms = self._range(f"term of {total}", self.own.text(total.args[0]))
            cells[str(total)] = self._cell(f"total {total}", cell_formula(f"SUM({terms})"))
        needed = signature.inputs(item.name for item in (*ranking.inputs, *deciding.inputs))
        tests = [test for item in needed for test in validity(item, self.own)]
        valid = self._for_all("inputs are valid", tests + guard_tests(policy.guards[key], self.own))
        index = self._computed("index", f'IF({valid},IFERROR({self.own.text(formula)},"undefined"),NA())')
        answers = ("NA()", "NA()") if deciding.fault else self._answers(index, signature.outputs[key].sign)
        sheet.rows[:2] = [[cell_formula(f"IF({valid},{answer},NA())")] for answer in answers]
        if policy.ranges:
            self._for_all("in the tested range", [range_tests(policy, self.own)])
        faults = [f"The action could not be written: {deciding.fault}."] if deciding.fault else []
        meanings = [f"Input {item.name}: {described(signature, item)}." for item in inputs if item.each]
        sheet.add_notes(notes(policy) + faults + meanings)
        self._lay_out()

    def _answers(self, index: str, sign: int) -> tuple[str, str]:
        decision = self.policy.decisions[0]
        ruled, *others = sorted(decision.offers, key=lambda offer: not offer.each)
        allowed = self._computed("allowed", self.own.text(ruled.allowed))
        ranked = self._range("index if allowed", f'IF({allowed}=1,{index},"")')
        offered = self._cell("queues allowed", cell_formula(f"SUM({_span(allowed)})"))
        best = f"MATCH({'MIN' if sign > 0 else 'MAX'}({ranked}),{ranked},0)"
        # An undefined index does no harm where there is no choice.
        place = f"IF({offered}=1,MATCH(1,{_span(allowed)},0),IF(COUNT({ranked})={offered},{best},NA()))"
        action = argument = "NA()"
        for offer in reversed(others):
            flag = self.shared.text(offer.allowed)
            number = self.shared.text(offer.low) if offer.low else '""'
            action = f"IF({flag}=1,{_text(offer.action)},{action})"
            argument = f"IF({flag}=1,{number},{argument})"
        assumed = f"{self.shared.text(decision.assumes)}=1"
        return (
            f"IF({assumed},IF({offered}=0,{action},IF(A2>=0,{_text(ruled.action)},NA())),NA())",
            f"IF({assumed},IF({offered}=0,{argument},{place}-1),NA())",
        )

    def _for_all(self, label: str, tests: list[str]) -> str:
        """A cell that says whether they hold in every row that counts, and whether those rows exist."""
        flags = self._range(label, f"IFERROR(IF(AND({','.join(tests) or 'TRUE()'}),1,0),0)")
        holds = f"IFERROR(AND({self.count}>=2,SUM({flags})={self.count}),FALSE())"
        return self._cell(label, cell_formula(holds))

    def _cell(self, *cells: Cell) -> str:
        return f"$B${self.sheet.add(*cells)[1:]}"

    def _column(self, heading: str, content: Cell) -> str:
        from openpyxl.utils import get_column_letter

        self.columns.append((heading, content))
        return f"{get_column_letter(len(self.columns))}{_ROW}"

    def _computed(self, heading: str, text: str) -> str:
        return self._column(heading, cell_formula(f'IF(A{_ROW}<{self.count},{text},"")'))

    def _range(self, heading: str, text: str) -> str:
        return _span(self._computed(heading, text))

    def _lay_out(self) -> None:
        sheet = self.sheet
        sheet.add()
        sheet.add(*(heading for heading, _ in self.columns))
        first = len(sheet.rows) + 1
        contents = [content for _, content in self.columns[1:]]
        for queue in range(ROWS):
            sheet.add(f"=A{first + queue - 1}+1" if queue else 0, *contents)
        for number, row in enumerate(sheet.rows, 1):
            marks = str.maketrans({_ROW: str(number), _FIRST: str(first), _LAST: str(first + MAX_QUEUES - 1)})
            row[:] = [c.translate(marks) if isinstance(c, str) and c[:1] == "=" else c for c in row]


def _span(cell: str) -> str:
    """The column of a cell in the table."""
    letter = cell.removesuffix(_ROW)
    return f"${letter}${_FIRST}:${letter}${_LAST}"


def _text(action: str) -> str:
    return '"' + one_line(action)[:_LONGEST_TEXT].replace('"', '""') + '"'
