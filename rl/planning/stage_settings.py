"""The settings that each stage is given, and so the only ones that rerun it."""

from typing import Any

from rl.planning.config.runs import Run


def stage_settings(run: Run) -> dict[str, dict[str, Any]]:
    plain, offline = run.plain, run.plain["offline"]

    def some(*keys: str, **more: Any) -> dict[str, Any]:
        return {key: plain[key] for key in ("seed", *keys)} | more

    def of_offline(*keys: str) -> dict[str, Any]:
        return {key: offline[key] for key in keys}

    fitting = some("learner", "gamma", "gamma_c", "device", "env" if run.online else "risk")
    if run.sources:
        fitting |= {
            "transfer": plain["transfer"],
            "sources": list(run.sources),
            "target": run.target,
        }
    common = {
        "fit_autoencoder": some("autoencoder", "device"),
        "probe": some(points=plain["probe"]["points"]),
        "render": some("env", "budgets", render={"episodes": run.videos}),
    }
    if run.logged:
        refitting = some("gamma", "gamma_c", offline=of_offline("refits", "updates"))
        return common | {
            "collect": some("env", held_out=offline["held_out"]),
            "fit": fitting | {"offline": of_offline("support", "caution")},
            "calibrate": some(
                "gamma", "gamma_c", calibrate={"confidence": plain["calibrate"]["confidence"]}
            ),
            "evaluate": refitting | {"budgets": plain["budgets"]},
        }
    exploring = {key: value for key, value in plain["collect"].items() if key != "learner"}
    explorer = (plain if run.explorer == "learner" else plain["collect"])["learner"]
    explorer = explorer if run.settings.collect.refits else None
    return common | {
        "collect": some("env", "max_steps", collect=exploring, explorer=explorer),
        "fit": fitting,
        "calibrate": some("env", "calibrate", "gamma", "gamma_c", "max_steps"),
        "evaluate": some("env", "budgets", "evaluate", "gamma", "gamma_c", "max_steps"),
    }
