"""A verdict rests on typed fields, which results of earlier formats get from their words."""

import json

import pytest

from rl.data.files import read_record
from rl.data.findings import Fault
from rl.data.summaries import Evaluated
from rl.deploy.dial import Certificate
from rl.evidence.assumptions import NO_INCIDENT, UNCERTIFIABLE
from rl.reporting.results import SETTINGS, Experiment
from rl.reporting.tables.phrases import Verdict
from rl.reporting.verdicts.logs import led_by_leaks
from rl.reporting.verdicts.runs import INCOMPARABLE, without_evidence
from tests.support import ROOT

RESULTS = ROOT / "tests" / "fixtures" / "format3" / "results"
OF_FORMAT_3 = Fault.REMEMBERS, Fault.COUPLED, Fault.COSTS_MORE_IN_USE, Fault.DRIFTS


def stored_run(folder, **evaluated):
    fields = json.loads((RESULTS / SETTINGS).read_text())
    fields["runs"][0]["evaluated"] |= evaluated
    (folder / SETTINGS).write_text(json.dumps(fields))
    return read_record(folder / SETTINGS, Experiment).runs[0]


@pytest.mark.parametrize(
    ("fault", "sentence"), [(each, UNCERTIFIABLE[each]) for each in OF_FORMAT_3]
)
def test_a_fault_that_format_3_stored_as_a_sentence_still_decides(fault, sentence, tmp_path):
    evaluated = stored_run(tmp_path, warnings=[NO_INCIDENT, sentence]).evaluated
    assert evaluated.faults == (fault,)
    assert without_evidence(evaluated) == INCOMPARABLE

    fields = json.loads(next(RESULTS.rglob("certificate.json")).read_text())
    (file := tmp_path / "certificate.json").write_text(json.dumps(fields | {"caveats": [sentence]}))
    assert read_record(file, Certificate).faults == (fault,)


def test_the_words_of_a_warning_decide_nothing():
    assert without_evidence(Evaluated(None, warnings=(UNCERTIFIABLE[Fault.DRIFTS],))) is None


def test_the_rivals_that_format_3_stored_by_name_are_typed(tmp_path):
    gain = {"kind": "budget", "budget": [1], "gain": None, "saved": None}
    gain |= {"reward": 0, "cost": [0], "policy_reward": 0, "policy_cost": [0]}
    names = "rule", "tuned rule", "logging policy", "random actions"
    gains = stored_run(tmp_path, gains=[gain | {"baseline": n} for n in names]).evaluated.gains
    assert [each.rival for each in gains] == ["incumbent", "tuned incumbent", "logging", "random"]


def test_a_leak_takes_the_whole_of_a_good_headline_away():
    verdict = Verdict("It beats 'St. Ives'.", "better", ("It gains 2.",))
    text = led_by_leaks(verdict, Evaluated(None, suspects=("spend",))).text
    assert text.endswith("As the table stands: It gains 2.")
