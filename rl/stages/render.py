"""Draw a policy's behaviour at each budget, its values, and the data that it learned from."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from rl.data.files import write_record
from rl.data.summaries import MODEL_CHECKS, PROGRESS, SUMMARY, TRANSITIONS, Fitted
from rl.data.tables import read_table
from rl.data.transitions import read_transitions
from rl.reporting.behaviour.exhibits import render
from rl.reporting.behaviour.model_checks import predicted_against_real
from rl.stages.call import Call
from rl.stages.entry import main
from rl.stages.measuring import policy_and_budgets
from rl.stages.sources import tuned_incumbent


def run(call: Call) -> None:
    (policy, budgets), data = policy_and_budgets(call), call.input("data")
    batch, episodes = data.get(TRANSITIONS, read_transitions), call.settings["render"]["episodes"]
    with TemporaryDirectory() as pictures:
        shown = policy, call.choice("env"), batch, budgets, episodes, call.context.seed
        max_steps = call.context.max_steps
        rendered = render(
            Path(pictures), *shown, PROGRESS in data, tuned_incumbent(call), max_steps
        )
        if MODEL_CHECKS in data:
            checks, fitted = data.get(MODEL_CHECKS, read_table), data.record(SUMMARY, Fitted)
            shown_model = predicted_against_real(Path(pictures), checks, fitted.chosen)
            rendered = replace(rendered, learning=(shown_model, *rendered.learning))
        for picture in Path(pictures).iterdir():
            call.out.put(picture.name, picture.read_bytes(), Path.write_bytes)
    call.out.put(SUMMARY, rendered, write_record)


if __name__ == "__main__":
    main("render")
