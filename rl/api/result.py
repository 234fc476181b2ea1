"""What `rl.fit` returns."""

import os
import shutil
from dataclasses import replace
from html import escape
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from rl.api.running import announced, as_a_stage, context_of
from rl.data.files import claim
from rl.data.summaries import REFERENCE, TRAINING
from rl.data.transitions import Transitions, write_transitions
from rl.errors import InputError
from rl.learners.online.saved import SavedRun
from rl.planning.config.runs import Run
from rl.policy.policy import Policy
from rl.policy.storage import save_policy
from rl.reporting import results
from rl.reporting.storing import package_versions, placed, store
from rl.reporting.tables.baselines import baseline_sentences, baselines_table
from rl.reporting.tables.frontier import across_seeds, budgets_in, frontier_table
from rl.reporting.tables.verdict import verdict_of
from rl.reporting.tables.wording import readable, steps_sentence, title_of
from rl.steps.fit_autoencoder import DataModel, fit_autoencoder


class Result:
    """A policy, with the evidence about it.

    `policy` is what `rl.load_policy` returns, `frontier` has the rows of frontier.csv,
    `baselines` has the mean reward and cost of the policies that it is compared with, and
    `simulator_steps` has each stage's count.
    """

    def __init__(
        self,
        policy: Policy,
        run: Run,
        record: results.RunRecord,
        tables: dict[str, pd.DataFrame],
        batch: Transitions,
        data_model: DataModel | None,
        saved_runs: list[SavedRun],
        reference: Transitions | None,
    ) -> None:
        self._reference = reference
        self._run, self._tables, self._batch = run, tables, batch
        self._data_model, self._saved_runs = data_model, saved_runs
        (self._record,) = placed([record])
        self.policy = policy
        self.frontier = frontier_table(self._results(Path()))
        self.baselines = baselines_table(record.evaluated)
        self.simulator_steps = record.simulator_steps

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the usual results folder in place of any earlier results there, and return it."""
        from rl.reporting.behaviour.exhibits import render
        from rl.reporting.boards import write_tensorboard
        from rl.reporting.report import write_report

        folder, run, place = Path(path).expanduser(), self._run, self._record.place
        if folder.is_file():
            raise InputError(f"{folder} is a file. Name a folder for the results.")
        with as_a_stage(), announced("save"), TemporaryDirectory() as pictures:
            # `brl drift` and `explain` use the autoencoder, so a stored policy has one.
            if run.has_autoencoder and not self._data_model:
                self._data_model = fit_autoencoder(
                    self._batch, run.settings.autoencoder, context_of(run)
                )
            if model := self._data_model:
                curve = results.joined_table(results.AUTOENCODER, [(0, pd.DataFrame(model.curve))])
                self._tables[results.AUTOENCODER] = curve
            budgets, episodes = (
                budgets_in(self.frontier),
                run.videos,
            )
            rendered = render(
                Path(pictures),
                self.policy,
                run.env,
                self._batch,
                budgets,
                episodes,
                run.settings.seed,
                run.online,
            )
            self._record = replace(self._record, rendered=rendered)

            store(stored := self._results(folder))
            save_policy(policy := claim(folder / results.POLICIES / place), self.policy)
            if model:
                model.save(policy)
            elif self._reference:
                write_transitions(policy / REFERENCE, self._reference)
            for i, saved in enumerate(self._saved_runs):
                saved.save(policy / TRAINING / str(i))
            media = claim(folder / results.MEDIA / place)
            for picture in Path(pictures).iterdir():
                shutil.copy(picture, media)
            write_report(stored)
            if run.settings.tensorboard:
                write_tensorboard(stored)
        return folder

    def __repr__(self) -> str:
        rows = across_seeds(self.frontier)
        return "\n".join(
            [
                *self._verdict(),
                title_of(rows),
                readable(rows).to_string(index=False),
                *self._notes(),
            ]
        )

    def _repr_html_(self) -> str:
        from rl.reporting.figures import plots
        from rl.reporting.figures.canvas import data_url, panels

        rows = across_seeds(self.frontier)
        with panels(picture := BytesIO(), size=(6, 3.6), dpi=100) as (axes,):
            plots.frontier(axes, rows, self._record.evaluated)
        image = f'<img src="{data_url(picture.getvalue())}" alt="Mean reward against mean cost">'
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        table = readable(rows).to_html(index=False, border=0)
        top = "".join(
            f"<p><b>{escape(text)}</b></p>" for text in (*self._verdict(), title_of(rows))
        )
        return f"<div>{top}{image}{table}{notes}</div>"

    def _verdict(self) -> list[str]:
        return [found.text] if (found := verdict_of(self._record)) else []

    def _notes(self) -> list[str]:
        warnings = self._results(Path()).experiment.warnings
        return [
            *baseline_sentences(self._record.evaluated),
            *([steps_sentence(self.simulator_steps)] if self.simulator_steps else []),
            *(f"warning: {text}" for text in warnings),
        ]

    def _results(self, folder: Path) -> results.Results:
        name = folder.name or self._run.settings.name
        experiment = results.Experiment(name, package_versions(), (self._record,))
        tables = (self._tables[table] for table in results.TABLES)
        return results.Results(folder, experiment, (self.policy.certificate,), *tables)
