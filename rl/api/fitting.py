"""`rl.fit`: one run from end to end, with the stages that Snakemake runs, but in memory."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

from rl.api.opening import examined, sample_for
from rl.api.request import Source, run_for
from rl.api.result import Result
from rl.api.running import InProcess, as_a_stage, workers_for
from rl.api.timing import how_to_repeat, train_in_time
from rl.data.summaries import AUTOENCODER, POLICY
from rl.deploy.storage import read_policy
from rl.envs import user_code
from rl.envs.reuse import reusing
from rl.models.autoencoder import load_autoencoder
from rl.planning.graph import Graph
from rl.planning.sizes import estimate_of, outlook
from rl.rollouts.executors import warming_up

log = logging.getLogger("rl")

CONF = Path("conf")


def fit(source: Source, settings: Mapping[str, Any] | None = None) -> Result:
    """Learn one policy with a budget dial, certify it, and measure what each budget buys.

    `source` is a DataFrame, a path to logs, or a Gymnasium id, class or function that makes an
    environment. `settings` has the command line's keys, such as `{"env.horizon": 30}`. Nothing is
    written until `save` is called on the result. Bad input raises a `ValueError`.
    """
    began = monotonic()
    with as_a_stage(), reusing() as stocks:
        run, held = run_for(source, settings, CONF)
        stages = InProcess(held)
        graph = Graph(stages)
        if run.is_timed:
            run, chosen, _, done = train_in_time(run, held, CONF, began, writes_report=False)
            log.info("%s", how_to_repeat(chosen))
        else:
            chosen = {}
            with warming_up(workers_for(run), stages.env_of(run)):
                sample = examined(run, stages, sample_for(run, stages))
            if not run.logged:
                log.info("%s", outlook([estimate_of(run, sample)]))
            is_probed = bool(run.settings.evaluate.label) and run.collects
            done = graph.training(run, with_autoencoder=is_probed)
        done |= graph.evaluation(run, done, [done["calibrate"]])

        env = stages.env_of(run)
        features, model = getattr(env, "features", None), done.get("fit_autoencoder")
        policy = replace(
            done["calibrate"].get(POLICY, read_policy),
            feature_function=user_code.load(features) if features else None,
            autoencoder=model.get(AUTOENCODER, load_autoencoder) if model else None,
        )
        return Result(policy, run, Graph(InProcess(held)), done, stocks.known, chosen)
