"""One fit in a process of its own, with the share of its CPU time that is the simulator's.

py-spy samples the stacks from outside, so the simulator runs as it is. A sample is the simulator's
if its glue, or its package, is anywhere on the stack. That includes its controller.
"""

import json
import logging
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from time import monotonic
from typing import Any

import rl

SAMPLES_A_SECOND = 10
OF_SIMULATOR = re.compile(
    r"simglucose/|ev2gym/|grid2op/|lightsim2grid/|ciw/"
    r"|(insulin|ev_charging|power_grid|call_centre)\.py"
)


def timed_fit(name: str, seed: int, minutes: float, workers: int, folder: Path) -> dict[str, Any]:
    """The minutes count from starting Python to its exit, and include saving the report."""
    if not (profiler := shutil.which("py-spy")):
        sys.exit("To measure the simulator's share of the CPU time: pip install py-spy")
    folder.mkdir(parents=True, exist_ok=True)
    stacks = folder / "stacks.txt"
    settings = {"max_minutes": minutes, "workers": workers, "seed": seed}
    code = f"import sys; from {__name__} import fit_and_save; fit_and_save(*sys.argv[1:])"
    command = [profiler, "record", "--subprocesses", "--nonblocking", "--full-filenames"]
    command += [f"--rate={SAMPLES_A_SECOND}", "--format=raw", f"--output={stacks}", "--"]
    command += [sys.executable, "-c", code, name, json.dumps(settings), str(folder)]
    began = monotonic()
    with (folder / "printed.txt").open("w", encoding="utf-8") as printed:
        subprocess.run(command, stdout=printed, stderr=subprocess.STDOUT, check=False)
    taken = (monotonic() - began) / 60
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    return {"minutes": round(taken, 2), "simulator's CPU": simulator_share(stacks)} | summary


def fit_and_save(name: str, settings: str, folder: str) -> None:
    logging.basicConfig(format="%(relativeCreated)7.0f ms  %(message)s")
    logging.getLogger("rl").setLevel("INFO")
    glue = import_module(f"{__package__}.{name}")
    result = rl.fit(glue.SOURCE, glue.SETTINGS | json.loads(settings))
    print(result)
    result.save(Path(folder, "result"))
    certified = [result.policy.certified(budget) for budget in glue.SETTINGS["budgets"]]
    summary = {"steps": sum(result.simulator_steps.values()), "certified": " ".join(certified)}
    Path(folder, "summary.json").write_text(json.dumps(summary), encoding="utf-8")


def simulator_share(stacks: Path) -> float:
    """Each line of that file has a stack, and then the number of its samples."""
    samples = [line.rpartition(" ") for line in stacks.read_text(encoding="utf-8").splitlines()]
    in_simulator = sum(int(count) for stack, _, count in samples if OF_SIMULATOR.search(stack))
    return round(in_simulator / sum(int(count) for *_, count in samples), 3)
