"""The one description of a run: its stages, their order, and the settings and inputs of each.

`rl.fit` walks it with a function that runs each stage in memory, and the planner with one that
makes a Snakemake job.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from rl.data.words import flattened
from rl.planning.config.runs import Run
from rl.planning.stage_settings import INCUMBENT, stage_settings

T = TypeVar("T")

# The sections whose keys only some runs have a use for.
OPTIONAL = (
    *("learner", "collect", "autoencoder", "calibrate", "evaluate"),
    *("probe", "offline", "transfer", "max_steps", "max_minutes"),
)


@dataclass(frozen=True)
class Graph(Generic[T]):
    """Each method gives stages by name.

    A learner's further separate fits are fit.1, fit.2 and so on. The stages of a part of the run,
    such as another candidate of `auto`, end in its name: collect.mftq and fit.mftq.
    """

    # From a stage, its run, its settings and its inputs. Equal calls must give the same answer.
    add: Callable[[str, Run, dict[str, Any], dict[str, list[T]]], T]

    def training(self, run: Run, with_autoencoder: bool) -> dict[str, T]:
        """The stages up to `calibrate`."""
        tuned = self._tuning(run)
        members = [self._fitting(member, with_autoencoder) for member in run.separate_runs()]
        fits = [member["fit"] for member in members]
        done = members[0] | {f"fit.{i}": fit for i, fit in enumerate(fits) if i}
        pooled = {}
        for other in run.other_runs():
            stages = self._fitting(other, with_autoencoder=False)
            done |= {f"{stage}.{other.part}": job for stage, job in stages.items()}
            pooled[other.part] = stages["fit"]
        if tuned and run.incumbent:
            (done[f"fit.{INCUMBENT}"],) = tuned[INCUMBENT]
            if run.is_auto:
                pooled[run.incumbent.name] = done[f"fit.{INCUMBENT}"]
        inputs = {"fit": fits} | _data(done) | {name: [job] for name, job in pooled.items()}
        if not run.logged and (run.settings.max_steps or not run.env.batched):
            inputs |= _autoencoder(done)  # its episodes may also be the evaluation's
        names = {"pool": [run.learner.name, *pooled]} if pooled else {}
        return done | self._stage("calibrate", run, inputs, **names)

    def evaluation(
        self, run: Run, done: dict[str, T], peers: list[T], draw: bool = True
    ) -> dict[str, T]:
        """`evaluate` and any `probe`. Default budgets span the dials of all the `peers`."""
        inputs = _dial(run, done, peers) | (_data(done) if run.logged else _autoencoder(done))
        found = self._stage("evaluate", run, inputs | _incumbent(run, done))
        if run.settings.evaluate.label:
            plotted = {} if draw else {"probe": {"points": 0}}
            found |= self._stage("probe", run, {"evaluate": [found["evaluate"]]}, **plotted)
        return found

    def rendering(self, run: Run, done: dict[str, T], peers: list[T]) -> dict[str, T]:
        inputs = _dial(run, done, peers) | _data(done) | _incumbent(run, done)
        return self._stage("render", run, inputs)

    def autoencoder(self, run: Run, done: dict[str, T]) -> dict[str, T]:
        return self._stage("fit_autoencoder", run, _data(done))

    def collection(self, run: Run) -> dict[str, T]:
        return self._stage("collect", run, {} if run.logged else self._tuning(run))

    def _tuning(self, run: Run) -> dict[str, list[T]]:
        """The input that is the tuned incumbent, where the run has one beside a learner."""
        if not (tuning := run.tuning()):
            return {}
        inputs = _data(self.collection(run)) if run.logged else {}
        return {INCUMBENT: [self._stage("fit", tuning, inputs)["fit"]]}

    def _fitting(self, run: Run, with_autoencoder: bool) -> dict[str, T]:
        inputs = self._sources(run)
        if run.learner.is_steered:
            inputs |= self._tuning(run)
        is_latent = run.settings.features == "latent"
        done = self.collection(run) if run.collects else self._stage("fit", run, inputs)
        if with_autoencoder or is_latent:
            done |= self.autoencoder(run, done)
        if not run.collects:
            return done
        if is_latent:
            inputs["fit_autoencoder"] = [done["fit_autoencoder"]]
        return done | self._stage("fit", run, inputs | _data(done))

    def _sources(self, run: Run) -> dict[str, list[T]]:
        """The inputs that a target of transfer starts from."""
        by_autoencoder = run.settings.transfer.method == "autoencoder"
        inputs = {}
        for label, source in run.sources.items():
            known = self._fitting(source, by_autoencoder)
            inputs[f"source {label}"] = [known["fit"]]
            if by_autoencoder:
                inputs[f"autoencoder {label}"] = [known["fit_autoencoder"]]
        return inputs

    def _stage(
        self, stage: str, run: Run, inputs: dict[str, list[T]], **changed: Any
    ) -> dict[str, T]:
        return {stage: self.add(stage, run, stage_settings(run, stage) | changed, inputs)}


def _data(done: dict[str, T]) -> dict[str, list[T]]:
    return {"data": [done["collect" if "collect" in done else "fit"]]}


def _autoencoder(done: dict[str, T]) -> dict[str, list[T]]:
    return {stage: [done[stage]] for stage in done.keys() & {"fit_autoencoder"}}


def _incumbent(run: Run, done: dict[str, T]) -> dict[str, list[T]]:
    if not run.incumbent:
        return {}
    return {INCUMBENT: [done["fit" if run.learner.is_incumbent else f"fit.{INCUMBENT}"]]}


def _dial(run: Run, done: dict[str, T], peers: list[T]) -> dict[str, list[T]]:
    return {"calibrate": [done["calibrate"]], "peers": [] if run.plain["budgets"] else peers}


def keys_handed_on(run: Run) -> dict[str, bool]:
    """For each optional key that the user set, whether any stage of the run is given it."""
    read = {"transfer.method"} if run.target else set()

    def note(stage: str, part: Run, settings: dict[str, Any], inputs: object) -> None:
        read.update(key.replace("explorer.", "collect.learner.") for key in flattened(settings))

    graph = Graph(note)
    graph.evaluation(run, graph.training(run, run.has_autoencoder), [])
    optional = (key for key in run.typed if key.partition(".")[0] in OPTIONAL and key != "learner")
    return {key: any(f"{each}.".startswith(f"{key}.") for each in read) for key in optional}
