"""Every method on one synthetic Ganymede with 1% errors, graded against the exact posterior.

Usage: python examples/ganymede_methods.py [FOLDER] [METHOD ...]
"""

import sys
from pathlib import Path

import bayesinv
from bayesinv.report import plots, summary
from bayesinv.workflows.compare import DEFAULT_METHODS

out = Path(sys.argv[1] if len(sys.argv) > 1 else "out/ganymede-methods")
problem = bayesinv.load_problem("ganymede-paper")
exact = problem.forward(problem.prior.sample(1, seed=4))
synthetic = {name: (value[0], 0.01 * value[0]) for name, value in exact.items()}

grades = bayesinv.compare(problem, synthetic, sys.argv[2:] or DEFAULT_METHODS, out=out, seed=1)
print(summary.comparison_table(grades))

raw = [grade for grade in grades if grade.answer == "raw" and grade.method in ("npe", "mc-dropout")]
shown = ["shell_thickness", "ocean_thickness", "core_radius", "core_density"]
plots.overlay([grades[0], *raw], shown).savefig(out / "overview.png", dpi=90)
print(f"Wrote {out / 'comparison.html'}")
