"""The settings that each stage is given, and so the only ones that rerun it."""

from typing import Any

from rl.planning.runs import Run


def stage_settings(run: Run) -> dict[str, dict[str, Any]]:
    plain, offline = run.plain, run.plain["offline"]

    def some(*keys: str, **more: Any) -> dict[str, Any]:
        return {key: plain[key] for key in ("seed", *keys)} | more

    fitting = some("learner", "gamma", "gamma_c", "device", *["env"] * run.online)
    if run.sources:
        fitting["transfer"] = {
            "method": plain["transfer"]["method"],
            "episodes": plain["transfer"]["source_episodes"],
            "sources": list(run.sources),
            "target": run.target,
        }
    common = {
        "fit_autoencoder": some("autoencoder", "device"),
        "probe": some(points=plain["probe"]["points"]),
        "render": some("env", "budgets", "render"),
    }
    if run.logged:
        refitting = some("gamma", "gamma_c", refits=offline["refits"], updates=offline["updates"])
        return common | {
            "collect": some("env", held_out=offline["held_out"]),
            "fit": fitting | {"support": offline["support"], "caution": offline["caution"]},
            "calibrate": refitting | {"confidence": plain["calibrate"]["confidence"]},
            "evaluate": refitting | {"budgets": plain["budgets"]},
        }
    exploring = {key: value for key, value in plain["collect"].items() if key != "learner"}
    explorer = plain["collect"]["learner"] if run.settings.collect.refits else None
    return common | {
        "collect": some("env", collect=exploring, explorer=explorer),
        "fit": fitting,
        "calibrate": some("env", "calibrate", "gamma", "gamma_c"),
        "evaluate": some("env", "budgets", "evaluate", "gamma", "gamma_c"),
    }
