"""What `rl.fit` returns."""

import logging
import os
from html import escape
from io import BytesIO
from pathlib import Path

import pandas as pd

from rl.api.running import announced, as_a_stage
from rl.api.timing import how_to_repeat
from rl.deploy.policy import Policy
from rl.envs.reuse import Known, reusing
from rl.errors import InputError
from rl.planning.config.runs import Run
from rl.planning.graph import Graph
from rl.planning.planner import entry_of
from rl.planning.schedule import Values
from rl.reporting.description import describe
from rl.reporting.results import Results
from rl.reporting.tables.baselines import baselines_table
from rl.reporting.tables.campaigns import Profit, effects_table, most_profitable, segments_table
from rl.reporting.tables.frontier import across_seeds, frontier_table
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.scenarios import scenarios_table
from rl.reporting.tables.wording import readable, steps_sentence, title_of
from rl.stages.call import Outputs
from rl.stages.gathering import Stages, gathered

log = logging.getLogger("rl")


class Result:
    """A policy, with the evidence about it.

    `policy` is what `rl.load_policy` returns, `frontier` has the rows of frontier.csv,
    `baselines` has the mean reward and cost of the policies that it is compared with, `effects`
    and `segments` say what works in a campaign and for whom, `worst_scenarios` has the rows of
    scenarios.csv, and `simulator_steps` has each stage's count. In place of `max_minutes`, the
    `chosen_settings` repeat the run.
    """

    def __init__(
        self,
        policy: Policy,
        run: Run,
        graph: Graph[Outputs],
        done: Stages,
        findings: Known,
        chosen: Values,
    ) -> None:
        self.chosen_settings = chosen
        self._findings = findings
        self._run, self._graph, self._done = run, graph, done
        found = self._results(Path())
        self._experiment, (self._record,) = found.experiment, found.experiment.runs
        self.policy = policy
        self.frontier = frontier_table(found)
        self.baselines = baselines_table(self._record.evaluated)
        self.effects = effects_table(self._record.evaluated)
        self.segments = segments_table(self._record.evaluated)
        self.worst_scenarios = scenarios_table(self._record.evaluated)
        self.simulator_steps = self._record.simulator_steps
        self._rows = across_seeds(self.frontier)
        self._said = describe(Phrases(self._record, self._rows), found.certificates, self._rows)
        self.verdict = self._said.verdict
        if self.verdict and not self.verdict.good:
            log.warning("%s", self.verdict.text)
        for text in self._experiment.ignored_keys:
            log.warning("warning: %s", text)

    def most_profitable(self, value: float) -> Profit:
        """The budget of most profit if a unit of reward is worth `value`, with a 95% interval."""
        return most_profitable(self._record.evaluated, value)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the usual results folder in place of any earlier results there, and return it."""
        from rl.stages.analyze import publish  # matplotlib is slow to import

        folder, run, done = Path(path).expanduser(), self._run, self._done
        if folder.is_file():
            raise InputError(f"{folder} is a file. Name a folder for the results.")
        with as_a_stage(), reusing(self._findings):
            # `brl drift` and `explain` use the autoencoder, so a stored policy has one.
            if run.has_autoencoder and "fit_autoencoder" not in done:
                done |= self._graph.autoencoder(run, done)
            if "render" not in done:
                done |= self._graph.rendering(run, done, [done["calibrate"]])
            with announced("save"):
                publish(self._results(folder), [done], run.settings.tensorboard)
        return folder

    def __repr__(self) -> str:
        rows, table = self._rows, self._table().to_string(index=False)
        tables = filter(None, [table, self._said.worst_scenarios])
        return "\n".join([*self._verdict(), title_of(rows), *tables, *self._notes()])

    def _repr_html_(self) -> str:
        from rl.reporting.figures import plots
        from rl.reporting.figures.canvas import data_url, panels

        rows = self._rows
        with panels(picture := BytesIO(), size=(6, 3.6), dpi=100) as (axes,):
            plots.frontier(axes, rows, self._record.evaluated)
        image = f'<img src="{data_url(picture.getvalue())}" alt="Mean reward against mean cost">'
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        table = self._table().to_html(index=False, border=0)
        if self._said.worst_scenarios:
            table += f"<pre>{escape(self._said.worst_scenarios)}</pre>"
        top = "".join(
            f"<p><b>{escape(text)}</b></p>" for text in (*self._verdict(), title_of(rows))
        )
        return f"<div>{top}{image}{table}{notes}</div>"

    def _verdict(self) -> list[str]:
        return [self.verdict.text] if self.verdict else []

    def _table(self) -> pd.DataFrame:
        return readable(self._rows, self._record.reward_name, self._record.cost_name)

    def _notes(self) -> list[str]:
        return [
            *self._said.notes,
            " ".join(self._said.trust),
            *([steps_sentence(self.simulator_steps)] if self.simulator_steps else []),
            *([how_to_repeat(self.chosen_settings)] if self.chosen_settings else []),
            *(f"warning: {text}" for text in self._experiment.warnings),
        ]

    def _results(self, folder: Path) -> Results:
        entry = entry_of(self._run, dict.fromkeys(self._done, ""))
        settings = {"name": folder.name or self._run.settings.name, "runs": [entry]}
        return gathered(settings, [self._done], folder)
