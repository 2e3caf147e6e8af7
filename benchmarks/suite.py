"""The default sampler beside its peers, on posteriors with known answers.

    python benchmarks/suite.py runs.csv --samplers emcee dynesty nautilus pocomc
    python benchmarks/suite.py runs.csv --samplers bayesinv bayesinv-half --seeds 0-19

Each run appends a row to the CSV file, and a run that is already there is skipped. The figures of
every row are then printed; with no --samplers, nothing else is done. "bayesinv-half" has a budget
of half the calls of the best peer. The cases are those of tests/families.py, and two real data sets
if they lie beside the repository. peers.py states the peers' settings; they need
pip install ".[benchmarks]".

Calls are counted inside the log likelihood. CPU seconds are those of one core, without imports or
scoring. A peer's verdict is "trusted" if its own stopping rule was met. emcee gives no evidence, so
its draws alone are judged.
"""

import argparse
import sys
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import NamedTuple

from common import DATA, one_core

one_core()
sys.path.insert(0, str(DATA.parent))
import families
import numpy as np
import pandas as pd
import peers

import bayesinv

REAL = DATA.parents[2] / "shared" / "suite"
DEFAULT, HALF = "bayesinv", "bayesinv-half"
RUN = ["case", "seed", "sampler", "budget"]
BLANK = {"case": "", "seed": 0, "sampler": "", "budget": 0, "calls": 0, "cpu_seconds": np.nan}
BLANK |= dict.fromkeys(["ks", "log_evidence_error", "stated_error"], np.nan)
BLANK |= {"verdict": "untrusted", "note": ""}


class RealCase(NamedTuple):
    """Real data, with reference draws and no exact evidence. A seed changes only the sampler's."""

    low: np.ndarray
    high: np.ndarray
    log_likelihood: object
    distance: object

    def errors(self, draws, log_evidence):
        return self.distance(draws), np.nan


def real_cases():
    if not (REAL / "real.py").exists():
        return {}
    sys.path.append(str(REAL))

    def adapted(case):
        return RealCase(*np.array(list(case.bounds.values())).T, case.log_likelihood, case.error)

    return {name: lambda _, f=f: adapted(f()) for name, f in import_module("real").CASES.items()}


def default_answers(case, seed, budget):
    result = bayesinv.invert(families.as_problem(case), {}, seed=seed, budget=budget or None)
    yield peers.Answer(*families.answer(case, result))


def peer_answers(name, case, seed):
    def stretch(cube):
        return case.low + cube * (case.high - case.low)

    answers = peers.start(name, lambda u: case.log_likelihood(stretch(u)), len(case.low), seed)
    return (answer._replace(draws=stretch(answer.draws)) for answer in answers)


def measure(case, seed, sampler, budget, limit):
    """One run's figures. A run that is out of time is judged by its last answer, if it gave one."""
    calls, ours = 0, sampler in (DEFAULT, HALF)

    def log_likelihood(x):
        nonlocal calls
        calls += len(x)
        return case.log_likelihood(x)

    counted = case._replace(log_likelihood=log_likelihood)
    answers = (
        default_answers(counted, seed, budget) if ours else peer_answers(sampler, counted, seed)
    )
    answer, row = None, {"cpu_seconds": limit, "note": "stopped early"}
    try:
        for answer, seconds in peers.timed(answers, limit):
            row |= {"calls": calls, "cpu_seconds": round(seconds, 2)}
            if answer.finished or ours:
                row["note"] = ""
                break
    except Exception as error:  # one sampler's crash is a result, and must not end the others' runs
        row["note"] = f"failed: {error!r}"[:200]
    if answer is None:
        return row | {"calls": calls}
    figures = (*case.errors(answer.draws, answer.log_evidence), answer.stated_error)
    row |= dict(zip(families.Score._fields[:3], np.round(figures, 4), strict=True))
    return row | {"verdict": "trusted" if answer.finished else "untrusted"}


def read(paths):
    """The files' rows, each judged. Where two files hold the same run, the first one counts."""
    rows = [BLANK | row for path in paths for row in pd.read_csv(path).to_dict("records")]
    runs = pd.DataFrame(rows, columns=list(BLANK)).drop_duplicates(RUN)
    runs["trusted"] = runs.verdict == "trusted"
    scores = [families.Score(*row) for row in runs[list(families.Score._fields)].values]
    runs["right"] = np.array([score.right for score in scores], bool)
    runs["good"] = runs.right & runs.trusted
    runs["fooled"] = np.array([score.wrong for score in scores], bool) & runs.trusted
    return runs


def best_peers(runs, names):
    """For each case, the peer with the fewest calls among those that are right on most seeds."""
    runs = runs[runs.sampler.isin(names)]
    usually = runs.groupby(["case", "sampler"]).right.transform("mean") > 0.5
    costs = runs[usually & runs.right].groupby(["case", "sampler"])[["calls", "cpu_seconds"]]
    best = costs.median().reset_index().sort_values("calls").drop_duplicates("case")
    return best.set_index("case").add_prefix("peer_")


def report(title, runs, best):
    """A table by case, and the figures over all of them."""
    table = runs.groupby("case").agg(
        runs=("seed", "size"),
        right_trusted=("good", "sum"),
        wrong_trusted=("fooled", "sum"),
        worst_ks=("ks", "max"),
        calls=("calls", "median"),
        most_calls=("calls", "max"),
        cpu_seconds=("cpu_seconds", "median"),
    )
    table = table.join(best.peer_sampler).assign(
        calls_ratio=table.calls / best.peer_calls,
        cpu_ratio=table.cpu_seconds / best.peer_cpu_seconds,
    )
    print(f"\n{title}\n{table.round(3).astype({'calls': int}).to_string(na_rep='-')}")
    print(f"Wrong and trusted: {runs.fooled.sum()} of {len(runs)} runs")
    print(f"Right and trusted: {runs.good.mean():.0%} of runs; on most seeds of ", end="")
    print(f"{(table.right_trusted > table.runs / 2).sum()} of {len(table)} cases")
    sigmas = (runs.log_evidence_error / runs.stated_error)[runs.trusted].abs().dropna()
    if len(sigmas):
        shares = ", ".join(f"{(sigmas <= k).mean():.0%}" for k in (1, 2, 3))
        print(f"Trusted evidences within 1, 2, 3 stated errors: {shares} of {len(sigmas)}", end=" ")
        print("(a normal error gives 68%, 95%, 100%)")
    if len(ratios := table[["calls_ratio", "cpu_ratio"]].dropna().astype(float)):
        calls, cpu = np.exp(np.log(ratios).mean())
        print(f"Over the best peer's, in geometric mean of {len(ratios)} cases: ", end="")
        print(f"calls {calls:.2f}, CPU time {cpu:.3f}")


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def arguments(cases):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, usual = parser.add_argument, [name for name in cases if name not in families.SLOW]
    add("csv", type=Path, help="the file that the runs are appended to")
    add("--samplers", nargs="+", default=[], choices=[DEFAULT, HALF, *peers.PEERS])
    add("--cases", nargs="+", default=usual, choices=cases, help="default: all but gaussian-200")
    add("--seeds", type=seed_range, default=range(1), help="one, or a range such as 0-19")
    add("--limit", type=float, default=400, help="CPU seconds for each run (default: 400)")
    add("--read", nargs="+", default=[], type=Path, help="other files of runs, such as the peers'")
    add("--against", nargs="+", default=list(peers.PEERS), choices=peers.PEERS, help="default: all")
    return parser.parse_args()


def main():
    cases = families.FAMILIES | real_cases() | families.SLOW
    options = arguments(cases)
    if not options.csv.exists():
        pd.DataFrame(columns=list(BLANK)).to_csv(options.csv, index=False)

    def so_far():
        runs = read([options.csv, *options.read])
        best = best_peers(runs, options.against)
        return runs, best, (best.peer_calls // 2).astype(int)

    if {DEFAULT, HALF} & set(options.samplers):  # so that its imports are not timed
        next(default_answers(cases["edges-2"](0), 0, 0))
    for sampler, seed, name in product(options.samplers, options.seeds, options.cases):
        runs, _, budgets = so_far()
        if sampler == HALF and name not in budgets:
            continue
        run = [name, seed, sampler, int(budgets[name]) if sampler == HALF else 0]
        if run not in runs[RUN].values.tolist():
            row = BLANK | dict(zip(RUN, run, strict=True))
            row |= measure(cases[name](seed), *run[1:], options.limit)
            pd.DataFrame([row]).to_csv(options.csv, mode="a", header=False, index=False)
            print(*row.values(), flush=True)

    runs, best, budgets = so_far()
    others = runs[runs.sampler.isin(options.against)].sort_values(["case", "calls"])
    if len(others):
        columns = ["case", "sampler", "seed", "calls", "cpu_seconds", "ks", "log_evidence_error"]
        print("\nPeers\n" + others[[*columns, "right", "note"]].to_string(index=False, na_rep="-"))
    for title, chosen in {
        "The default": runs.sampler == DEFAULT,
        "With a budget of half the best peer's calls": runs.budget == runs.case.map(budgets),
    }.items():
        if chosen.any():
            report(title, runs[chosen], best)


if __name__ == "__main__":
    main()
