"""Draw a policy's behaviour at each budget, its values, and the data that it learned from."""

from pathlib import Path
from tempfile import TemporaryDirectory

from rl.data.files import write_record
from rl.data.summaries import PROGRESS, SUMMARY, TRANSITIONS
from rl.data.transitions import read_transitions
from rl.reporting.behaviour.exhibits import render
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
        for picture in Path(pictures).iterdir():
            call.out.put(picture.name, picture.read_bytes(), Path.write_bytes)
    call.out.put(SUMMARY, rendered, write_record)


if __name__ == "__main__":
    main("render")
