"""The gradient checker's false alarms and diagnoses, on more cases than the tests run."""

import sys
from collections import Counter
from pathlib import Path

from harness import row

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.checking.test_mutations import outcomes
from tests.checking.test_no_false_alarms import as_users_op, random_graph_statuses

if __name__ == "__main__":
    for style, wrap in (("built-in ops", lambda f: f), ("one opaque op", as_users_op)):
        counts = random_graph_statuses(range(1000), wrap)
        for inputs, count in zip(("ordinary", "1e-8 to 1e12"), counts, strict=True):
            row(style, inputs, *(f"{count[s]} {s}" for s in ("pass", "inconclusive", "fail")))
    tally = Counter()
    for name, cause, report in outcomes():
        tally.update(bugs=1, caught=report.status == "fail")
        tally.update(right_op=report.op == name, right_cause=report.cause == cause)
    row(*(f"{n} {what}" for what, n in tally.items()))
