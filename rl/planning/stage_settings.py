"""The settings that each stage is given, and so the only ones that rerun it."""

from dataclasses import asdict
from typing import Any

from rl.learners.declarations import Uses
from rl.planning.config.runs import Run
from rl.planning.config.validation import TARGET, target_of
from rl.rollouts.allowances import Stage

INCUMBENT = "incumbent"  # the role of its tuned family, and the key of its tuner's settings
DISCOUNTS = ("gamma", "gamma_c")

Values = dict[str, Any]


def stage_settings(run: Run, stage: str) -> Values:
    """Plain values, by section."""
    match stage:
        case "collect" if run.logged:
            return _some(run, "env", "risk", "offline.held_out")
        case "collect":
            return _some(run, "env") | _exploring(run) | _allowance(run) | _incumbent(run)
        case "fit":
            return _fitting(run)
        case "fit_autoencoder":
            return _some(run, "autoencoder", "device")
        case "calibrate" if run.logged:
            keys = *DISCOUNTS, "calibrate.confidence", "offline.refits", "offline.updates"
            return _some(run, *keys) | _incumbent(run)
        case "calibrate":
            # A built-in task has episodes enough for every budget, so new ones change nothing here.
            steering = [] if run.env.batched else ["budgets"]
            brief = {"brief": run.learner.calibrates_briefly}
            return _playing(run, "calibration") | _some(run, *steering, "calibrate") | brief
        case "evaluate" if run.logged:
            estimating = _some(run, "offline.refits", "offline.updates")
            return _some(run, *DISCOUNTS, "budgets") | estimating | _incumbent(run)
        case "evaluate":
            return _playing(run, "evaluation") | _some(run, "budgets", "evaluate")
        case "probe":
            return _some(run, "probe")
        case "render":
            return _some(run, "env", "budgets", "render", "max_steps") | _incumbent(run)
    raise ValueError(f"there is no stage {stage}")


def _fitting(run: Run) -> Values:
    learner = run.learner
    keys = ["device", *DISCOUNTS, "risk"]
    settings: Values = {}
    if not learner.is_incumbent:  # whose settings are those of the incumbent
        keys.append("learner")
    if not run.collects:
        keys.append("env")
    if not run.collects and Uses.BATCH in learner.uses:
        settings |= _exploring(run)
    if run.logged and learner.is_incumbent:
        keys.append("offline.updates")
    elif Uses.BATCH in learner.uses and (run.logged or run.settings.collect.logs):
        keys += ["offline.support", "offline.caution"]
    if learner.is_steered:
        keys.append("budgets")
        settings |= _incumbent(run) | ({} if run.logged else _allowance(run))
    elif learner.lists_candidates and run.has_logged_episodes:  # `mbppo` may be among them
        keys.append("budgets")
    elif run.settings.max_steps and not run.collects:
        settings |= _allowance(run)
    if run.logged and run.incumbent:
        settings["beside_an_incumbent"] = True
    if run.sources:
        keys.append("transfer")
        settings |= {"sources": list(run.sources), "target": run.target}
    return _some(run, *keys) | settings


def _exploring(run: Run) -> Values:
    collect = run.settings.collect
    keys = ["logs"] if collect.logs else [key for key in run.plain["collect"] if key != "learner"]
    section = run.plain if run.explorer == "learner" else run.plain["collect"]
    explorer = section["learner"] if collect.refits else None
    return _some(run, *(f"collect.{key}" for key in keys)) | {"explorer": explorer}


def _playing(run: Run, stage: Stage) -> Values:
    return _some(run, "env", *DISCOUNTS) | _steps(run, stage) | _incumbent(run)


def _allowance(run: Run) -> Values:
    cuts = run.settings.allowance.cuts.get(run.fit_name)
    return _steps(run, "training") | {"share": run.goal.share} | ({"cuts": cuts} if cuts else {})


def _steps(run: Run, stage: Stage) -> Values:
    allowance = run.settings.allowance
    given = {"steps_given": getattr(allowance, stage), "checks": allowance.checks}
    if stage == "calibration":
        given["episodes_given"] = allowance.calibration_episodes
    return _some(run, "max_steps") | {key: steps for key, steps in given.items() if steps}


def _incumbent(run: Run) -> Values:
    tuner = run.settings.incumbent
    return {INCUMBENT: {TARGET: target_of(tuner), **asdict(tuner)}} if tuner else {}


def _some(run: Run, *keys: str) -> Values:
    """The seed and these keys, each of which is a section or one key of a section."""
    found: Values = {}
    for section, _, key in (each.partition(".") for each in ("seed", *keys)):
        if key:
            found.setdefault(section, {})[key] = run.plain[section][key]
        else:
            found[section] = run.plain[section]
    return found
