"""Several processes drive a ledger at random, and its books must equal a plain replay."""

import multiprocessing
import os
import random
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import psycopg
import pytest

import rl
from rl.deploy.ledger.accounts import Account, Accounts, add_to
from rl.deploy.ledger.alarm import bets_on, look_of, sounded_after
from rl.deploy.ledger.stores.schema import TABLES
from rl.deploy.ledger.stores.store import Store, Unavailable
from rl.errors import InputError

pytestmark = pytest.mark.usefixtures("folder")
FORK = multiprocessing.get_context("fork")
OPERATIONS = int(os.environ.get("LEDGER_OPERATIONS", 150))
SEEDS = range(int(os.environ.get("LEDGER_SEEDS", 1)))
TOTAL = 4
POSTAGE = 0.1


@contextmanager
def losing_the_answer():
    """The next change is committed, and its call then fails as if the connection had dropped."""
    real = Store.transaction

    @contextmanager
    def transaction(self, writes):
        with real(self, writes) as work:
            yield work
        if writes:
            Store.transaction = real
            raise Unavailable("the answer was lost")

    Store.transaction = transaction
    try:
        yield
    finally:
        Store.transaction = real


def answer(ledger, name, arguments, is_lost):
    if name == "act":
        key, step, observation = arguments
        actor = ledger.start(key)
        call = lambda: str(actor.act(observation, step=step))  # noqa: E731
    elif name == "start":
        call = lambda: ledger.start(*arguments).id  # noqa: E731
    else:
        call = lambda: ledger.record(*arguments[:3], replace=arguments[3])  # noqa: E731
    if is_lost:
        try:
            with losing_the_answer():
                return call()
        except Unavailable:
            pass
    return call()


def serve(ledger, pipe):
    while True:
        request = pipe.recv()
        try:
            pipe.send(answer(ledger, *request))
        except Exception as error:
            pipe.send(error)


@dataclass
class Plain:
    """The reference's record of an episode."""

    actions: list = field(default_factory=list)
    cost: float | None = None
    reward: float | None = None


class Service:
    """Three forked workers, beside the records that they have acknowledged."""

    def __init__(self, policy, store, seed):
        self.rng = random.Random(seed)
        self.policy, self.store, self.name = policy, store, f"replay {policy.fingerprint} {seed}"
        self.horizon, self.is_priced = policy.family.task.horizon, policy.family.task.is_priced
        total = TOTAL if self.is_priced else 30 * TOTAL
        self.ledger = policy.ledger(store, total, 40, name=self.name, explore=0.3, seed=seed)
        self.workers = [self.forked() for _ in range(3)]
        self.records, self.backed_up, self.ids = {}, None, set()

    def forked(self):
        ours, theirs = FORK.Pipe()
        process = FORK.Process(target=serve, args=(self.ledger, theirs), daemon=True)
        process.start()
        return process, ours

    def ask(self, name, *arguments, at_once=None):
        """The answers of one worker, or of several that are all asked at the same time."""
        pipes = [
            pipe for _, pipe in self.rng.sample(self.workers, at_once or self.rng.randint(1, 3))
        ]
        for pipe in pipes:
            pipe.send((name, arguments, self.rng.random() < 0.2))
        return [pipe.recv() for pipe in pipes]

    def some_episode(self):
        key = self.rng.choice(
            list(self.records)[-8:] if self.rng.random() < 0.7 else [*self.records]
        )
        spelt = self.rng.choice([str, int, float, str.encode])(key) if key.isdigit() else key
        return spelt, self.records[key]

    def start_unnamed(self):
        (key,) = self.ask("start", at_once=1)
        assert key not in self.ids
        self.ids.add(key)
        self.records[key] = Plain()

    def start_named(self):
        number = self.rng.randrange(60)
        assert set(self.ask("start", self.rng.choice([str, int, float])(number))) == {str(number)}
        self.records.setdefault(str(number), Plain())

    def act(self):
        key, plain = self.some_episode()
        step = max(0, len(plain.actions) + self.rng.choice([-1, 0, 0, 0, 1]))
        row = {"score": self.rng.gauss(1, 1), "member": 0, "postage": POSTAGE}
        answers = self.ask("act", key, step, row if self.is_priced else [self.rng.random(), 0.9])
        if step < len(plain.actions):
            assert set(answers) == {plain.actions[step]}
        elif step > len(plain.actions) or step == self.horizon or plain.cost is not None:
            assert {type(each) for each in answers} == {InputError}
        else:
            (action,) = set(answers)
            assert isinstance(action, str)
            plain.actions.append(action)

    def record(self):
        key, plain = self.some_episode()
        name = self.rng.choice(["cost", "reward"])
        value = self.rng.choice([0, 0, 0.1, 0.7] + [1e12] * (self.rng.random() < 0.1))
        replace = self.rng.random() < 0.4
        outcome = (value, None) if name == "cost" else (None, value)
        answers = self.ask("record", key, *outcome, replace)
        had = getattr(plain, name)
        if had not in (None, value) and not replace:
            assert {type(each) for each in answers} == {InputError}
            return
        assert set(answers) <= {True, False}
        assert sum(answers) <= (had != value)
        setattr(plain, name, value)

    def restart(self):
        process, _ = self.workers.pop(self.rng.randrange(3))
        process.kill()
        process.join()
        self.ledger.close()
        self.ledger = self.policy.ledger(self.store, name=self.name, explore=0.3)
        self.workers.append(self.forked())

    def back_up(self):
        self.backed_up = {k: Plain([*p.actions], p.cost, p.reward) for k, p in self.records.items()}
        if "://" not in self.store:
            shutil.copy(self.store, "backup.db")
            return
        with psycopg.connect(self.store) as connection:
            for table in TABLES.tables:
                connection.execute(f"DROP TABLE IF EXISTS old_{table}")
                connection.execute(f"CREATE TABLE old_{table} AS TABLE {table}")

    def restore(self):
        if not self.backed_up:
            return
        self.records, self.backed_up = self.backed_up, None
        if "://" not in self.store:
            Path("backup.db").replace(self.store)
            return
        with psycopg.connect(self.store) as connection:
            for table in TABLES.tables:
                connection.execute(f"DELETE FROM {table}; INSERT INTO {table} TABLE old_{table}")

    def check(self):
        spent, is_open = Fraction(), []
        for plain in self.records.values():
            prices = Fraction(str(POSTAGE)) * plain.actions.count("coupon")
            spent += max(prices, Fraction(str(plain.cost or 0)))
            is_open.append(plain.cost is None and not (self.is_priced and plain.actions))
        books = rl.open_ledger(self.store, self.name)
        status = books.status()
        assert status["spent"] == float(spent)
        assert (status["episodes"], status["episodes_open"]) == (len(is_open), sum(is_open))
        with books.reading() as journal:
            episodes, stored = journal.episodes(), journal.accounts
            assert [(each.id, each.steps, each.cost, each.reward) for each in episodes] == [
                (
                    key,
                    len(plain.actions),
                    None if plain.cost is None else [plain.cost],
                    plain.reward,
                )
                for key, plain in self.records.items()
            ]
            # Each episode is now posted once, as it stands, in the order of starting.
            replayed, looks = Accounts([Account()], stored.token, stored.policy), {}
            replayed.add_policy(stored.policy)
            for episode in episodes:
                replayed.begin(episode, None)
                replayed.post(episode, posting := journal.posting(episode))
                add_to(looks, look_of(episode.number), bets_on(episode, posting))
            replayed.opened, replayed.changed = stored.opened, stored.changed
            assert replayed == stored
            after = sounded_after(looks, replayed.last_acted, 40)
            assert journal.alarm_after(stored.policy) == (after and min(after, len(episodes)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("task", ["priced", "pump"])
def test_the_books_equal_a_replay_whatever_the_way_there(request, task, store, seed):
    service = Service(request.getfixturevalue(task), store, seed)
    weights = {
        service.start_unnamed: 3,
        service.start_named: 3,
        service.act: 14,
        service.record: 9,
        service.restart: 0.7,
        service.back_up: 1,
        service.restore: 0.5,
        service.check: 2,
    }
    try:
        service.start_unnamed()
        for operation in service.rng.choices(list(weights), list(weights.values()), k=OPERATIONS):
            operation()
        service.check()
    finally:
        for process, _ in service.workers:
            process.kill()
            process.join()


@pytest.mark.slow
def test_an_act_whose_answer_was_lost_is_repeated_without_naming_its_step(pump):
    ledger = pump.ledger("spend.db", 100, 10)
    actor = ledger.start()
    with pytest.raises(Unavailable), losing_the_answer():
        actor.act([0.9, 0.9])
    action = actor.act([0.9, 0.9])
    assert actor.explain()["step"] == 0
    actor.act([0.1, 0.9])
    assert actor.explain()["step"] == 1
    assert ledger.resume(actor.id).act([0, 0], step=0) == action


def test_a_corrected_slip_leaves_no_trace_and_no_alarm(campaign):
    statuses = []
    for slips in False, True:
        ledger = campaign.ledger(f"{slips}.db", 20, 100, seed=0, clock=lambda: 0)
        for number in range(30):
            ledger.start(number).act({"score": 2, "member": 1})
            ledger.record(number, 0)
        if slips:
            ledger.record(7, 500, replace=True)
            assert "has been passed: 500 of 20" in ledger.status()["messages"][1]
        ledger.record(7, 1, replace=True)
        statuses.append(ledger.status())
    assert statuses[0] == statuses[1]
    assert not statuses[1]["alarm"]


def test_prices_are_still_charged_while_a_slip_stands(priced):
    ledger = priced.ledger("spend.db", 3, 40, seed=0)
    row = {"score": 3, "member": 0, "postage": 0.25}
    taken = [ledger.start(0).act(row)]
    ledger.record(0, 0.3)
    taken += [ledger.start().act(row) for _ in range(20)]
    ledger.record(0, 0, replace=True)
    taken += [ledger.start().act(row) for _ in range(19)]
    assert ledger.status()["spent"] == 0.25 * taken.count("coupon") == 3


def test_free_actions_hold_nothing_once_a_slip_on_one_is_corrected(campaign):
    ledger = campaign.ledger("spend.db", 30, 1000, hard=True, seed=0)
    row = {"score": -3, "member": 0}
    assert ledger.start(0).act(row) == "none"
    ledger.record(0, 1)
    assert {ledger.start().act(row) for _ in range(20)} == {"none"}
    assert ledger.status()["risk"] > 0
    ledger.record(0, 0, replace=True)
    assert [ledger.status()[key] for key in ("pending", "held", "risk")] == [0, 0, 0]


def test_a_total_pays_for_its_last_tenth_and_a_zero_refunds_no_price(priced):
    ledger = priced.ledger("spend.db", 3, 4)
    for _ in range(60):
        (actor := ledger.start()).act({"score": 3, "member": 0, "postage": 0.1})
        ledger.record(actor.id, cost=0)
    assert ledger.status()["spent"] == 3


@pytest.mark.parametrize("key", [float("nan"), float("inf"), 1e17, "", [1]])
def test_what_names_no_one_episode_is_no_id(campaign, key):
    with pytest.raises(InputError, match="id"):
        campaign.ledger("spend.db", 3, 4).start(key)
