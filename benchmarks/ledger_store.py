"""A ledger's store, in SQLite and in a PostgreSQL server that this starts on loopback.

speed   `start` and `record` beside two bare committed inserts, when new and a million episodes on
kills   processes that are killed at random, and what they had been told was stored
"""

import argparse
import logging
import multiprocessing
import os
import pwd
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from benchmarks.ledger_tasks import policy_for
from benchmarks.size import few, is_tiny, sized
from rl.deploy.ledger.stores.schema import EPISODES
from rl.deploy.policy import Policy

PASSWORD = "s3cret-word"
NEEDS_INITDB = "PostgreSQL's part needs initdb, as in Debian's package postgresql."


class Server(NamedTuple):
    url: str
    control: Callable[..., None]  # runs pg_ctl


def _initdb() -> str | None:
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which("initdb", path=os.pathsep.join(folders))


@contextmanager
def postgresql() -> Iterator[Server]:
    if not (initdb := _initdb()):
        raise RuntimeError(NEEDS_INITDB)
    with TemporaryDirectory() as folder, socket.socket() as probe:
        user = None if os.geteuid() else pwd.getpwnam("nobody").pw_uid  # it refuses to run as root
        os.chown(folder, -1 if user is None else user, -1)
        probe.bind(("127.0.0.1", 0))
        port, data, secret = probe.getsockname()[1], f"{folder}/data", Path(folder, "password")
        probe.close()
        secret.write_text(PASSWORD)

        def run(program: str, *words: str) -> None:
            command = [str(Path(initdb).with_name(program)), "-D", data, *words]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        def control(*words: str) -> None:
            run(
                "pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k ''", *words
            )

        run(
            "initdb",
            "-U",
            "app",
            "-A",
            "scram-sha-256",
            f"--pwfile={secret}",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        control("start")
        try:
            yield Server(f"postgresql://app:{PASSWORD}@127.0.0.1:{port}/postgres", control)
        finally:
            control("-m", "immediate", "stop")


def _work(ledger: Any, told: Path) -> None:
    """Each line of `told` is written only once `record` has returned."""
    out, rng = os.open(told, os.O_WRONLY | os.O_APPEND | os.O_CREAT), np.random.default_rng()
    while True:
        actor, cost = ledger.start(), int(rng.integers(1, 1000))
        for _ in range(rng.integers(1, 3)):
            ledger.record(actor.id, cost, 1.0)
        os.write(out, f"{actor.id} {cost}\n".encode())


def killed_at_random(policy: Policy, store: Any, kills: int, processes: int = 8) -> dict[str, int]:
    ledger, rng = policy.ledger(store, 10**12, 10**9, name="kills"), np.random.default_rng(0)
    with ledger, TemporaryDirectory() as folder:
        told = Path(folder, "told")

        def begun() -> Any:
            (
                worker := multiprocessing.get_context("fork").Process(
                    target=_work, args=(ledger, told)
                )
            ).start()
            return worker

        workers = [begun() for _ in range(processes)]
        for i in (*rng.integers(processes, size=kills), *range(-processes, 0)):
            time.sleep(rng.random() / 10)
            workers[i].kill()
            workers[i].join()
            assert workers[i].exitcode == -9
            workers[i] = begun() if i >= 0 else None
        acknowledged = dict(line.split() for line in told.read_text().splitlines())
        with ledger.store.transaction(writes=False) as work:
            rows = work.rows("episodes")
        stored, status = (
            {row.id: float(row.cost[1:-1]) for row in rows if row.cost},
            ledger.status(),
        )
    return {
        "acknowledged": len(acknowledged),
        "lost": sum(stored.get(key) != float(cost) for key, cost in acknowledged.items()),
        "spent less the sum of the records": int(status["spent"] - sum(stored.values())),
        "open less those with no record": status["episodes_open"] - len(rows) + len(stored),
    }


def speed(policy: Policy, store: str) -> Iterator[str]:
    is_file, row = "://" not in store, {"score": 0.5, "member": 1}
    ledger = policy.ledger(store, 300_000, 2_000_000, name="speed")
    engine = sa.create_engine(
        f"sqlite:///{store}" if is_file else store.replace("ql:", "ql+psycopg:")
    )
    bare = sa.Table(
        "bare",
        sa.MetaData(),
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("cost", sa.Double),
    )
    bare.create(engine)

    def two_inserts() -> None:
        for _ in range(2):
            with engine.begin() as connection:
                connection.execute(bare.insert().inline(), {"cost": 0.5})

    def by_the_driver() -> None:
        for _ in range(2):
            driver.cursor().execute("INSERT INTO bare (cost) VALUES (0.5)")
            driver.commit()

    def with_act() -> None:
        (actor := ledger.start()).act(row)
        ledger.record(actor.id, 0.15, 1.0)

    works = {
        "two inserts": two_inserts,
        "the same by the driver alone": by_the_driver,
        "start and record": lambda: ledger.record(ledger.start().id, 0.15, 1.0),
        "with act too": with_act,
    }
    calls = sized(100, 1)
    with ledger, closing(engine.raw_connection()) as driver:
        for age in "new", "after a million episodes":
            times = np.array([[_seconds(work, calls) for work in works.values()] for _ in range(5)])
            each = zip(works, np.median(times, axis=0), strict=True)
            yield f"{age}: " + ", ".join(f"{name} {1e3 * spent:.2f} ms" for name, spent in each)
            if age == "new":
                _age(ledger, engine, sized(1_000_000, 10))


def _seconds(work: Callable[[], object], times: int) -> float:
    began = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - began) / times


def _age(ledger: Any, engine: sa.Engine, episodes: int) -> None:
    """Copies of one recorded episode stand in for the rest, under ids that sort as theirs would."""
    with ledger.changing() as journal:
        first = journal.accounts.started + 1
        journal.accounts.started += episodes
    numbers = sa.select(sa.literal(first).label("n")).cte(recursive=True)
    numbers = numbers.union_all(
        sa.select(numbers.c.n + 1).where(numbers.c.n < first + episodes - 1)
    )
    with engine.begin() as connection:
        like = connection.execute(EPISODES.select().where(EPISODES.c.ledger == "speed")).first()
        assert like
        digits = sa.func.substr(sa.cast(numbers.c.n + 10**9, sa.Text), 2)
        own = {k: sa.literal(v, EPISODES.c[k].type) for k, v in like._asdict().items()}
        columns: dict[str, Any] = own | {
            "id": sa.literal(like.id[:11]).concat(digits),
            "number": numbers.c.n,
        }
        connection.execute(
            EPISODES.insert().from_select(list(columns), sa.select(*columns.values()))
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=few(["speed", "kills"]))
    parser.add_argument("--kills", type=int, default=sized(300, 1))
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    policy = policy_for("campaign", sized(20_000, 400))

    def measure(name: str, store: str) -> None:
        if "speed" in options.only:
            for line in speed(policy, store):
                print(f"{name}, {line}", flush=True)
        if "kills" in options.only:
            print(name, killed_at_random(policy, store, options.kills), flush=True)

    with TemporaryDirectory() as folder:
        measure(f"SQLite {sqlite3.sqlite_version}", f"{folder}/l.db")
    if is_tiny():
        return
    if not _initdb():
        sys.exit(NEEDS_INITDB)
    with postgresql() as server:
        measure("PostgreSQL", server.url)


if __name__ == "__main__":
    main()
