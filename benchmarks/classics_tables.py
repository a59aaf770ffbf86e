"""The command line and the two tables that both benchmarks of the classics share."""

import argparse
import statistics
import time
import warnings
from pathlib import Path

from harness import row, spelled
from threadpoolctl import threadpool_limits


def cpu_seconds(call):
    """The mean over as many calls as fill a tenth of a second."""
    count, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < 0.1:
        call()
        count += 1
    return elapsed / count


def race(name, peer_name, n, ours, peer, measure, fits):
    """Time the calls `ours` and `peer`, both warm. `fits` says how good each one's result is."""
    rounds, start = [], time.process_time()
    while len(rounds) < 5 and time.process_time() - start < 3:
        rounds.append([cpu_seconds(call) for call in (ours, peer)])
    mine, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratio = theirs / mine
    cells = spelled(mine), peer_name, spelled(theirs), f"{ratio:,.{1 if ratio < 10 else 0}f}×"
    row(f"`{name}`", f"{n:,}", *cells, f"{measure}: {' / '.join(fits)}")


def main(description, results, speed):
    """`results` takes the folder of data files. Both print rows."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", nargs="?", choices=["results", "speed"])
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        if given.part != "speed":
            row("Model", "Task", "Ours", "Reference")
            row(*["---"] * 4)
            results(given.folder)
            print()
        if given.part != "results":
            row("Model", "Rows", "Ours", "Peer", "Its time", "Speed-up", "Fit, ours / peer's")
            row(*["---"] * 7)
            speed()
