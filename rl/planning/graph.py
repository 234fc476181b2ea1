"""The one description of a run: its stages, their order, and the settings and inputs of each.

`rl.fit` walks it with a function that runs each stage in memory, and the planner with one that
makes a Snakemake job.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rl.data.words import flattened
from rl.planning.config.runs import Run

T = TypeVar("T")

# The sections whose keys only some runs have a use for.
OPTIONAL = (
    *("learner", "collect", "autoencoder", "calibrate", "evaluate"),
    *("probe", "offline", "transfer", "max_steps"),
)


@dataclass(frozen=True)
class Graph(Generic[T]):
    """Each method gives stages by name.
    An online learner's further fits are fit.1, fit.2, … A rule beside a learner is tuned in
    fit.rule, and the learner that `auto` passed over has its trial in fit.challenger.
    """

    add: Callable[[str, Run, dict[str, Any], dict[str, list[T]]], T]  # stage, run, settings, inputs

    def training(self, run: Run, with_autoencoder: bool) -> dict[str, T]:
        """The stages up to `calibrate`."""
        tuned = self._tuning(run)
        members = [self._fitting(each, with_autoencoder, tuned) for each in run.by_multiplier()]
        done, inputs = members[0], {"fit": [member["fit"] for member in members]}
        done |= {f"fit.{i}": fit for i, fit in enumerate(inputs["fit"]) if i}
        if run.challenger:
            settings = stage_settings(run)["challenge"]
            done["fit.challenger"] = self.add("fit", run, settings, {"favourite": [done["fit"]]})
            inputs["challenger"] = [done["fit.challenger"]]
        done |= {f"fit.{role}": job for role, (job,) in tuned.items()}
        inputs |= tuned if run.is_auto else {}
        named = {"favourite": run.choices["learner"].name or "auto"} if len(inputs) > 1 else {}
        return done | self._stage("calibrate", run, _data(done) | inputs, **named)

    def evaluation(
        self, run: Run, done: dict[str, T], peers: list[T], draw: bool = True
    ) -> dict[str, T]:
        """`evaluate` and any `probe`. Default budgets span the dials of all the `peers`."""
        familiar = {stage: [done[stage]] for stage in done.keys() & {"fit_autoencoder"}}
        inputs = _dial(run, done, peers) | (_data(done) if run.logged else familiar)
        found = self._stage("evaluate", run, inputs | _rule(run, done))
        if run.settings.evaluate.label:
            plotted = {} if draw else {"probe": {"points": 0}}
            found |= self._stage("probe", run, {"evaluate": [found["evaluate"]]}, **plotted)
        return found

    def rendering(self, run: Run, done: dict[str, T], peers: list[T]) -> dict[str, T]:
        return self._stage("render", run, _dial(run, done, peers) | _data(done) | _rule(run, done))

    def autoencoder(self, run: Run, done: dict[str, T]) -> dict[str, T]:
        return self._stage("fit_autoencoder", run, _data(done))

    def collection(self, run: Run) -> dict[str, T]:
        return self._stage("collect", run, {} if run.logged else self._tuning(run))

    def _tuning(self, run: Run) -> dict[str, list[T]]:
        """The input `rule`, where the run has one beside a learner."""
        if run.only_tunes or not run.rule.function:
            return {}
        inputs = _data(self.collection(run)) if run.logged else {}
        return {"rule": [self._stage("fit", run.tuning(), inputs, alone=False)["fit"]]}

    def _fitting(self, run: Run, with_autoencoder: bool, tuned: dict[str, list[T]]) -> dict[str, T]:
        inputs, latent = {}, run.settings.features == "latent"
        by_autoencoder = run.settings.transfer.method == "autoencoder"
        for label, source in run.sources.items():
            known = self._fitting(source, by_autoencoder, {})
            inputs[f"source {label}"] = [known["fit"]]
            if by_autoencoder:
                inputs[f"autoencoder {label}"] = [known["fit_autoencoder"]]
        if run.online and run.choices["learner"].is_steered:
            inputs |= tuned
        done = self.collection(run) if run.collects else self._stage("fit", run, inputs)
        if with_autoencoder or latent:
            done |= self.autoencoder(run, done)
        if not run.collects:
            return done
        inputs |= {"fit_autoencoder": [done["fit_autoencoder"]]} if latent else {}
        return done | self._stage("fit", run, inputs | _data(done))

    def _stage(
        self, stage: str, run: Run, inputs: dict[str, list[T]], **changed: Any
    ) -> dict[str, T]:
        return {stage: self.add(stage, run, stage_settings(run)[stage] | changed, inputs)}


def _data(done: dict[str, T]) -> dict[str, list[T]]:
    return {"data": [done["collect" if "collect" in done else "fit"]]}


def _rule(run: Run, done: dict[str, T]) -> dict[str, list[T]]:
    return {"rule": [done.get("fit.rule") or done["fit"]]} if run.rule.function else {}


def _dial(run: Run, done: dict[str, T], peers: list[T]) -> dict[str, list[T]]:
    return {"calibrate": [done["calibrate"]], "peers": [] if run.plain["budgets"] else peers}


def stage_settings(run: Run) -> dict[str, dict[str, Any]]:
    """The settings that each stage is given, and so the only ones that rerun it."""
    plain, collect = run.plain, run.settings.collect

    def some(*keys: str, **more: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for section, _, key in (each.partition(".") for each in ("seed", *keys)):
            found[section] = (
                found.get(section, {}) | {key: plain[section][key]} if key else plain[section]
            )
        return found | more

    discounts = "gamma", "gamma_c"
    rule = ["rule"] * bool(run.rule.function)
    learning = ["risk" if run.collects else "env"]
    if run.only_tunes or (run.online and run.choices["learner"].is_steered):
        learning += ["budgets", "risk", *rule, "offline.updates" if run.logged else "max_steps"]
    elif run.logged or collect.logs:
        learning += ["offline.support", "offline.caution"]
    fit = some("learner", "device", *discounts, *learning)
    if run.logged and rule:
        fit["beside_a_rule"] = True
    if run.sources:
        fit |= some("transfer", sources=list(run.sources), target=run.target)
    common = {
        "fit": fit,
        "fit_autoencoder": some("autoencoder", "device"),
        "probe": some("probe"),
        "render": some(
            "env",
            "budgets",
            *rule,
            render={"episodes": run.videos, "is_capped": bool(plain["max_steps"])},
        ),
    }
    if run.logged:
        return common | {
            "collect": some("env", "risk", "offline.held_out"),
            "calibrate": some(*discounts, *rule, "calibrate.confidence", "offline.updates"),
            "evaluate": some(*discounts, *rule, "budgets", "offline.refits", "offline.updates"),
        }
    keys = ["logs"] if collect.logs else [key for key in plain["collect"] if key != "learner"]
    explorer = (plain if run.explorer == "learner" else plain["collect"])["learner"]
    exploring = (f"collect.{key}" for key in keys)
    playing, brief = (
        ("env", "max_steps", *rule, *discounts),
        run.choices["learner"].calibrates_briefly,
    )
    # A built-in task has episodes enough for every budget, so new budgets need no new calibration.
    steering = ["budgets"] * (not run.env.batched)
    return common | {
        "collect": some(
            "env", "max_steps", *rule, *exploring, explorer=explorer if collect.refits else None
        ),
        "challenge": some(
            "env",
            "device",
            *discounts,
            "budgets",
            "risk",
            challenger=run.challenger,
            explorer=explorer,
        ),
        "calibrate": some(*playing, *steering, "calibrate", brief=brief),
        "evaluate": some(*playing, "budgets", "evaluate"),
    }


def keys_handed_on(run: Run) -> dict[str, bool]:
    """For each optional key that the user set, whether any stage of the run is given it."""
    read = {"transfer.method"} if run.target else set()

    def note(stage: str, own: Run, settings: dict[str, Any], inputs: object) -> None:
        read.update(key.replace("explorer.", "collect.learner.") for key in flattened(settings))

    graph = Graph(note)
    graph.evaluation(run, graph.training(run, run.has_autoencoder), [])
    optional = (key for key in run.typed if key.partition(".")[0] in OPTIONAL and key != "learner")
    return {key: any(f"{each}.".startswith(f"{key}.") for each in read) for key in optional}
