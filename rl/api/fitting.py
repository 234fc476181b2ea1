"""`rl.fit`: one run from end to end. It calls the steps that the Snakemake stages call."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rl.api.request import Source, run_for
from rl.api.result import Result
from rl.api.running import announced, as_a_stage, context_of
from rl.data.summaries import Collected
from rl.data.transitions import Transitions, reference_from
from rl.envs import user_code
from rl.envs.base import Environment, LogSource
from rl.evaluation.budgets import budgets_for
from rl.logs.splitting import Splits
from rl.planning.config.runs import Run
from rl.planning.planner import entry_of
from rl.planning.sizes import (
    Sample,
    outlook,
    planned_steps,
    resources_for,
    sample_of,
    sample_of_logs,
)
from rl.planning.suitability import check_task
from rl.policy.families.controllers import joined
from rl.reporting import results
from rl.reporting.tables.verdict import verdict_of
from rl.steps.calibrate import calibrate, calibrate_on_logs
from rl.steps.collect import collect, split_logs
from rl.steps.evaluate import evaluate
from rl.steps.evaluate_on_logs import evaluate_on_logs
from rl.steps.fit import Experience, Trained, fit_online
from rl.steps.fit import fit as fit_on_batch
from rl.steps.fit_autoencoder import DataModel, fit_autoencoder
from rl.steps.record import record

log = logging.getLogger("rl")


@dataclass(frozen=True)
class _Learned:
    """What comes before calibration, for one learner or one of an online learner's multipliers."""

    trained: Trained
    batch: Transitions
    collected: Collected
    splits: Splits | None = None
    experience: Experience | None = None
    data_model: DataModel | None = None


def fit(source: Source, settings: Mapping[str, Any] | None = None) -> Result:
    """Learn one policy with a budget dial, certify it, and measure what each budget buys.

    `source` is a DataFrame, a path to logs, or a Gymnasium id, class or function that makes an
    environment. `settings` has the command line's keys, such as `{"env.horizon": 30}`. Nothing is
    written until `save` is called on the result. Bad input raises a `ValueError`.
    """
    with as_a_stage():
        run = run_for(source, settings, Path("conf"))
        chosen, context, env = run.settings, context_of(run), run.env
        if isinstance(env, Environment):
            _check(run, sample := sample_of(env))
            log.info("%s", outlook([planned_steps(run, sample)]))
        probed = bool(chosen.evaluate.label) and not run.online
        parts = [_learn(each, with_autoencoder=probed) for each in run.by_multiplier()]
        first, family = parts[0], joined([part.trained.family for part in parts])

        with announced("calibrate"):
            if isinstance(env, Environment):
                policy, calibrated = calibrate(
                    family, env, chosen.calibrate, first.collected, context
                )
            else:
                assert first.splits
                policy, calibrated = calibrate_on_logs(
                    family,
                    first.splits,
                    chosen.calibrate.confidence,
                    context,
                )
        features = getattr(env, "features", None)
        policy = replace(
            policy,
            feature_function=user_code.load(features) if features else None,
            autoencoder=first.data_model.autoencoder if first.data_model else None,
        )

        budgets = budgets_for(run.plain["budgets"], [policy.certificate], family.task)
        tables: dict[str, list[Any]] = {
            results.TRAINING: [part.trained.curves for part in parts],
            results.SELECTION: [part.trained.selection for part in parts],
            results.PROGRESS: [part.experience.progress for part in parts if part.experience],
        }
        with announced("evaluate"):
            if isinstance(env, Environment):
                totals, evaluated = evaluate(
                    policy, env, budgets, chosen.evaluate.episodes, context
                )
                recording, evaluated = record(policy, env, chosen.evaluate, evaluated, context)
                if recording:
                    from rl.steps.probe import probe  # scikit-learn is slow to import

                    scores, planes = probe(recording, chosen.probe.points, context)
                    tables |= {results.PROBE: [scores], results.PROJECTIONS: [planes]}
            else:
                assert first.splits
                totals, evaluated = evaluate_on_logs(
                    policy, first.splits.held_out, first.splits, budgets, chosen.offline, context
                )
        tables[results.EPISODES] = [totals]

    entry = entry_of(run, {})
    entry["jobs"] = dict.fromkeys(["fit"] if run.online else ["collect", "fit"], "")
    about = results.RunRecord(
        **entry,
        place="",
        collected=Collected.joined([part.collected for part in parts]),
        fitted=first.trained.summary,
        calibrated=calibrated,
        evaluated=evaluated,
        rendered=None,
    )
    joined_tables = {
        name: results.joined_table(name, ((0, pd.DataFrame(each)) for each in tables.get(name, ())))
        for name in results.TABLES
    }
    saved_runs = [part.experience.saved for part in parts if part.experience]
    reference = reference_from(first.splits.held_out) if first.splits else None
    data = first.batch, first.data_model, saved_runs, reference
    if (verdict := verdict_of(about)) and not verdict.good:
        log.warning("%s", verdict.text)
    return Result(policy, run, about, joined_tables, *data)


def _check(run: Run, sample: Sample) -> None:
    """Refuse what cannot work, or would not fit in memory, before any slow step."""
    check_task(
        run, "analyze", sample, {name: sample_of(each.env) for name, each in run.sources.items()}
    )
    resources_for("fit", run, sample)


def _learn(run: Run, with_autoencoder: bool) -> _Learned:
    settings, context, env, learner = run.settings, context_of(run), run.env, run.choices["learner"]
    sources, latent = None, settings.features == "latent"
    if run.sources:
        by_autoencoder = settings.transfer.method == "autoencoder"
        known = {label: _learn(source, by_autoencoder) for label, source in run.sources.items()}
        families = {label: each.trained.family for label, each in known.items()}
        models = [each.data_model.autoencoder for each in known.values() if each.data_model]
        sources = settings.transfer.library(families, models, settings.seed, str(run.target))

    def model_of(batch: Transitions) -> DataModel | None:
        if not (with_autoencoder or latent):
            return None
        with announced("fit_autoencoder"):
            return fit_autoencoder(batch, settings.autoencoder, context)

    if isinstance(env, Environment) and run.online:
        with announced("fit"):
            trained, played = fit_online(learner, env, context, sources)
        return _Learned(
            trained, played.batch, played.collected, None, played, model_of(played.batch)
        )
    with announced("collect"):
        if isinstance(env, Environment):
            explorer = run.choices[run.explorer] if settings.collect.refits else None
            splits, (batch, collected) = None, collect(env, settings.collect, explorer, context)
        else:
            assert isinstance(env, LogSource)
            _check(run, sample_of_logs((logs := env.read()).batch))
            splits, collected = split_logs(logs, settings.offline.held_out, context)
            batch = splits.training
    model = model_of(batch)
    with announced("fit"):
        code = model.autoencoder if model and latent else None
        trained = fit_on_batch(
            learner, batch, settings.offline, context, code, sources, settings.risk
        )
    return _Learned(trained, batch, collected, splits, None, model)
