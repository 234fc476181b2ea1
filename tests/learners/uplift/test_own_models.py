"""What users bring of their own: scores, classifiers and bills. And what the verdict opens with."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import rl
from rl.data.observations import Part
from rl.data.texts import vocabulary_of
from rl.deploy.onnx.graph import to_onnx
from rl.errors import InputError

PRICED = {"env.episode_key": "none", "env.prices": {"none": 0, "mail": 1}}
SCORED = PRICED | {"env.scores": {"mail": "own"}}


def trial(rows, effect, seed=0, may_be_mailed=lambda table: True):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.random(rows), "tier": rng.choice(["gold", "new"], rows)})
    is_mailed = (rng.random(rows) < 0.5) & may_be_mailed(table)
    reward = rng.normal(is_mailed * effect(table))
    return table.assign(action=np.where(is_mailed, "mail", "none"), reward=reward)


def acted_in_onnx(policy, table, budget):
    count = len(table)
    inputs = {"budget": np.full(count, budget), "knob": np.zeros(count)}
    inputs |= {"step": np.zeros(count, int), "draws": np.full((count, 2), 0.5)}
    for name, cells in table.items():
        kind = np.float32 if cells.dtype.kind in "biuf" else object
        inputs[f"observation.{name}"] = cells.to_numpy(kind)
    return onnxruntime.InferenceSession(to_onnx(policy)).run(["action"], inputs)[0]


def test_useless_scores_are_beaten_by_what_the_best_ranking_gains():
    """Mailing the top share b gains b(2 - b), and a random one b. The mean gap is about 1/6."""
    log = trial(4000, lambda table: 2 * table.x).assign(own=np.random.default_rng(9).random(4000))
    result = rl.fit(log, SCORED)
    assert result.verdict.headline == "The policy beats your scores."
    row = result.baselines.set_index("baseline").loc["your scores, over all budgets"]
    assert 0 < row.gain_low < 0.165 < row.gain_high


def test_good_scores_in_any_units_lead_the_plan_and_are_not_said_to_be_beaten():
    noise = pd.DataFrame(np.random.default_rng(9).normal(size=(1500, 30))).add_prefix("c")
    log = trial(1500, lambda table: 2 * table.x)
    log = log.assign(own=900 * log.x).drop(columns="x").join(noise)
    result = rl.fit(log, SCORED)
    assert result.verdict.standing in ("no different", "cannot tell")
    assert "a plan by your scores" in result.verdict.text
    plan = result.policy.allocate(log, 450)
    assert plan.own[plan.action == "mail"].mean() / 900 > 0.83  # of 0.85 at best


@pytest.mark.parametrize(
    ("scores", "message"),
    [({"post": "x"}, "never take"), ({"mail": "y"}, "no column 'y'"), ({"mail": "tier"}, "number")],
)
def test_scores_that_cannot_be_read_are_named(scores, message):
    with pytest.raises(InputError, match=message):
        rl.fit(trial(100, lambda table: 1), PRICED | {"env.scores": scores})


def test_a_classifier_is_judged_as_the_function_that_it_stands_for():
    def by_hand(row):
        return "mail" if row["tier"] == "gold" else "none"

    log = trial(1000, lambda table: table.tier == "gold")
    columns = make_column_transformer((OneHotEncoder(), ["tier"]), remainder="passthrough")
    classifier = make_pipeline(columns, DecisionTreeClassifier())
    classifier.fit(log[["tier", "x"]], log.apply(by_hand, axis=1))
    theirs = rl.evaluate(by_hand, log, PRICED)[["reward", "cost"]]
    for rule in classifier, classifier.predict:
        assert rl.evaluate(rule, log, PRICED)[["reward", "cost"]].equals(theirs)
    fitted = rl.fit(log, PRICED | {"rule.function": classifier})
    assert "your rule" in fitted.verdict.text
    with pytest.raises(InputError, match="tier"):
        rl.evaluate(classifier, log.drop(columns="tier"), PRICED)


def test_bills_are_learned_so_that_a_plan_buys_the_cheap_rows_and_keeps_near_its_total():
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 9, 4000)
    log = pd.DataFrame({"size": size, "small": rng.normal(0, 0.1, 4000), "small_bill": 1e-6 * size})
    log = log.assign(large=rng.normal(1, 0.1, 4000), large_bill=rng.gamma(9, 1e-3 * size / 9))
    settings = {
        "env.outcomes": {"small": "small", "large": "large"},
        "env.outcome_costs": {"small": "small_bill", "large": "large_bill"},
    }
    result, new = rl.fit(log[:2000], settings), log[2000:]
    assert result.policy.family.task.layout.names == ("size",)
    is_large = result.policy.allocate(new[["size"]], 3).action == "large"
    assert new.large_bill.where(is_large, new.small_bill).sum() == pytest.approx(3, rel=0.05)
    assert is_large.mean() == pytest.approx(0.5, abs=0.04)  # the sizes from 1 to 5 cost 3 in all
    richest = rl.evaluate(result.policy, new).iloc[-1]
    assert richest.cost == pytest.approx(new.large_bill.mean(), rel=0.02)


def test_the_verdict_opens_with_the_mean_effect_and_keeps_to_the_rows_with_overlap():
    log = trial(6000, lambda table: 2 * table.x, may_be_mailed=lambda table: table.tier == "gold")
    always = (log.tier == "new") & (log.x > 0.8)
    log.loc[always, "action"] = "mail"
    result = rl.fit(log, PRICED)
    text = result.verdict.text
    assert text.startswith("On average, against 'none': 'mail' adds +")
    assert float(text.split("adds ")[1].split()[0]) == pytest.approx(1, abs=0.1)
    assert "of the rows the logs hardly try more than one action" in text
    assert result.verdict.headline == "Choosing for each row pays."
    is_mailed = result.policy.allocate(log, len(log)).action == "mail"
    assert is_mailed[log.tier == "new"].mean() < 0.05 < 0.9 < is_mailed[log.tier == "gold"].mean()
    table = log[["x", "tier"]][:500]
    played = result.policy.start(np.full(500, 9.0), seed=0).act(table)
    assert (acted_in_onnx(result.policy, table, 9.0) == played).all()


@pytest.mark.parametrize("column", ["tier", "x"])
def test_a_small_log_credits_no_action_with_what_those_who_always_get_it_earn(column):
    log = trial(2000, lambda table: 0)
    is_always = log.tier == "gold" if column == "tier" else log.x > 0.5
    log.loc[is_always, "action"] = "mail"
    result = rl.fit(log.assign(reward=1 * (log.reward + is_always > 1)), PRICED)
    (effect,) = result.effects.itertuples()
    assert effect.gain == pytest.approx(0, abs=0.07)  # three standard errors; they earn 0.34 more
    assert effect.share == pytest.approx(0.5, abs=0.04)
    assert not result.verdict.good


def test_scores_that_are_the_true_effect_are_not_beaten_for_having_ties():
    log = trial(2000, lambda table: 1.0 * (table.x > 0.7))
    row = rl.fit(log.assign(own=1.0 * (log.x > 0.7)), SCORED).baselines.set_index("baseline")
    assert row.gain["your scores, over all budgets"] == pytest.approx(0, abs=0.03)


TEXTS = [
    "Prove it: x=2, PROVE it!",
    "",
    "Straße ＦＵＬＬ ﬁne… naïve İstanbul ΟΔΟΣ",  # noqa: RUF001
    "日本語の文章です。価格は$5?",
    "tab\tand\nline 🙂 snake_case it's " + "long" * 40,
    " ".join(f"w{i}" for i in range(200, 0, -1)),
]


def test_onnx_finds_the_words_that_python_does():
    import ndonnx

    from rl.deploy.onnx.texts import numbered_words

    part = Part("words", (20,), ("text",), vocabulary=vocabulary_of(TEXTS * 3)[0])
    given = ndonnx.argument(shape=("n",), dtype=ndonnx.utf8)
    model = ndonnx.build({"texts": given}, {"words": numbered_words(part, given)})
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for texts in [*TEXTS, "unknown proves éprove prove"], [""]:
        (found,) = session.run(None, {"texts": np.array(texts, object)})
        assert found.tolist() == part.coded(np.array(texts, object)).tolist()


def test_a_policy_of_text_alone_acts_alike_in_onnx():
    rng = np.random.default_rng(0)
    is_hard = rng.random(400) < 0.4
    words = [a + b for a in "bdfgkl" for b in "aeiou"]
    texts = [" ".join([*rng.choice(words, 8), "Prove" if each else "add"]) for each in is_hard]
    log = pd.DataFrame({"prompt": texts, "small": ~is_hard, "large": rng.random(400) < 0.9})
    outcomes = {"small": "small", "large": "large"}
    policy = rl.fit(log, {"env.outcomes": outcomes, "env.prices": {"small": 0, "large": 1}}).policy
    played = policy.start(np.full(400, 1.0), seed=0).act(log[["prompt"]])
    assert set(played[is_hard]) == {"large"} < set(played)
    assert (acted_in_onnx(policy, log[["prompt"]], 1.0) == played).all()
