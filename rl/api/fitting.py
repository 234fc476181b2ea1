"""`rl.fit`: one run from end to end, with the stages that Snakemake runs, but in memory."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rl.api.opening import check_can_run, sample_for
from rl.api.request import Source, run_for
from rl.api.result import Result
from rl.api.running import InProcess, as_a_stage, workers_for
from rl.data.summaries import AUTOENCODER, POLICY
from rl.deploy.storage import read_policy
from rl.envs import user_code
from rl.envs.reuse import reusing
from rl.models.autoencoder import load_autoencoder
from rl.planning.examining import examine
from rl.planning.graph import Graph
from rl.planning.sizes import estimate_of, outlook
from rl.rollouts.executors import warming_up

log = logging.getLogger("rl")


def fit(source: Source, settings: Mapping[str, Any] | None = None) -> Result:
    """Learn one policy with a budget dial, certify it, and measure what each budget buys.

    `source` is a DataFrame, a path to logs, or a Gymnasium id, class or function that makes an
    environment. `settings` has the command line's keys, such as `{"env.horizon": 30}`. Nothing is
    written until `save` is called on the result. Bad input raises a `ValueError`.
    """
    with as_a_stage(), reusing() as stocks:
        run, held = run_for(source, settings, Path("conf"))
        stages = InProcess(held)
        env = stages.env_of(run)
        with warming_up(workers_for(run), env):
            sample = sample_for(run, stages)
            check_can_run(run, stages, sample)
            for each in run.sources.values():
                examine(stages.env_of(each), run.settings.max_steps)
            sample = replace(sample, findings=examine(env, run.settings.max_steps))
        if not run.logged:
            log.info("%s", outlook([estimate_of(run, sample)]))

        graph, probed = Graph(stages), bool(run.settings.evaluate.label) and run.collects
        done = graph.training(run, with_autoencoder=probed)
        done |= graph.evaluation(run, done, [done["calibrate"]])

        features, model = getattr(env, "features", None), done.get("fit_autoencoder")
        policy = replace(
            done["calibrate"].get(POLICY, read_policy),
            feature_function=user_code.load(features) if features else None,
            autoencoder=model.get(AUTOENCODER, load_autoencoder) if model else None,
        )
        return Result(policy, run, Graph(InProcess(held)), done, stocks.known)
