"""The interiors of five moons, from their published measurements.

Usage: python examples/moons.py [FOLDER]
"""

import sys
from pathlib import Path

import bayesinv

MEASUREMENTS = {
    "ganymede": "ganymede_moi.csv",
    "europa-interior": "europa_moi.csv",
    "callisto": "callisto_moi.csv",
    "titan": "titan.csv",
    "enceladus": "enceladus.csv",
}
out = Path(sys.argv[1] if len(sys.argv) > 1 else "out/moons")

for name, file in MEASUREMENTS.items():
    problem = bayesinv.load_problem(name)
    result = bayesinv.invert(problem, Path(__file__).parent / "data" / file, seed=1)
    bayesinv.save_result(result, out / f"{name}.nc")
    bayesinv.write_report(result, out / f"{name}.html", figures=out / name)
    print(f"== {name}\n{bayesinv.summarise(result)}\nWrote {out / name}.nc and .html\n")
