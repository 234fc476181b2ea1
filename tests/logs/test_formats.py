"""Minari, DSRL, and data that leaves and comes back."""

from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from rl.cli import main
from rl.data.transitions import write_transitions
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.finite import RandomFinite
from rl.errors import InputError
from rl.logs.formats.writing import numbered_categories
from rl.logs.matching import in_terms_of
from rl.logs.source import Logs
from rl.logs.splitting import split
from tests.support import play, same_arrays, toy

pytestmark = pytest.mark.usefixtures("folder")


def exported(batch, name):
    write_transitions(Path("collected.parquet"), batch)
    assert main(["export", "collected.parquet", name]) == 0
    return name


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet", "out-v0"])
@pytest.mark.parametrize("env", [Corridors(), toy("Signal", {"form": "dict"})], ids=["box", "dict"])
def test_collected_data_reads_back_the_same(env, name):
    batch = play(env, 60)
    categories = tuple(numbered_categories(batch.task.layout))
    how = Logs(exported(batch, name), horizon=batch.task.horizon, categories=categories)
    back = how.read().batch
    assert same_arrays(back.columns(), batch.columns())
    assert (back.task.actions.decode(back.action) == batch.task.actions.decode(batch.action)).all()


@pytest.mark.parametrize(
    "env",
    [toy("Signal", {"form": "image"}), toy("Signal", {"form": "tuple"}), RandomFinite(100)],
    ids=["image", "tuple", "discrete"],
)
def test_minari_holds_every_form_of_observation(env):
    batch = play(env, 5)
    assert same_arrays(Logs(exported(batch, "set")).read().batch.columns(), batch.columns())


def test_names_that_look_like_formulas_stay_text_and_come_back():
    Path("in.csv").write_text("episode,=x,action,reward,cost\n1,-3,=1+1,0,0\n2,4,@go,1,1\n")
    for name in "out.csv", "out-v1":
        assert main(["export", "in.csv", name]) == 0
        task = Logs(name).read().batch.task
        assert (task.actions.values, task.layout.names) == (("=1+1", "@go"), ("=x",))
    assert ",'=1+1," in Path("out.csv").read_text()
    assert ",'=x," in Path("out.csv").read_text()


def test_an_export_replaces_nothing_unasked(capsys):
    exported(play(Corridors(), 5), "out.csv")
    Path("mine").mkdir()
    Path("mine/notes").touch()
    for arguments, message in (
        (["collected.parquet", "out.csv"], "--force"),
        (["out.csv", "out.csv", "--force"], "the source"),
        (["out.csv", "mine", "--force"], "other things"),
        (["out.csv", "out.xlsx"], "Cannot write"),
    ):
        assert main(["export", *arguments]) == 2
        assert message in capsys.readouterr().err
    assert main(["export", "collected.parquet", "out.csv", "--force"]) == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("costs", [[99, 1, 2, 3], [1, 2, 3], None], ids=["reset", "older", "none"])
def test_a_set_made_by_minari_is_read(costs, monkeypatch, folder):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder))
    episode = EpisodeBuffer(
        observations=np.arange(8, dtype=np.float32).reshape(4, 2),
        actions=[2, 1, 0],
        rewards=[0, 5, 7],
        terminations=[False, False, True],
        truncations=[False] * 3,
        infos={"cost": np.array(costs)} if costs else {},
    )
    minari.create_dataset_from_buffers("walks-v0", [episode] * 2, gym.make("rl.envs:Corridors-v0"))
    if costs:
        batch = Logs("walks-v0").read().batch
        assert (batch.cost[:, 0].tolist(), batch.reward.tolist()) == ([1, 2, 3] * 2, [0, 5, 7] * 2)
        assert batch.next_observation[2].tolist() == [6, 7]
    else:
        with pytest.raises(InputError, match="record_infos=True"):
            Logs("walks-v0").read()


def write_dsrl(**changes):
    arrays = {
        "observations": np.arange(10.0).reshape(5, 2),
        "next_observations": np.arange(10.0).reshape(5, 2) + 2,
        "actions": np.array([[0], [1], [1], [0], [1]]),
        "rewards": np.arange(5.0),
        "costs": np.ones((5, 1)),
        "terminals": np.array([0, 0, 1, 0, 0]),
        "timeouts": np.array([0, 0, 0, 0, 1], bool),
    }
    with h5py.File("set.hdf5", "w") as file:
        file.update({key: a for key, a in (arrays | changes).items() if a is not None})
    return Logs("set.hdf5")


def test_in_dsrl_either_flag_stops_an_episode_but_only_terminals_ends_it():
    batch = write_dsrl().read().batch
    assert batch.episode.tolist() == [0, 0, 0, 1, 1]
    assert batch.ended.tolist() == [0, 0, 1, 0, 0]
    assert batch.next_observation[-1].tolist() == [10, 11]
    assert batch.totals(batch.cost).tolist() == [[3], [2]]


def test_dsrl_may_hold_continuous_actions():
    batch = write_dsrl(actions=(taken := np.arange(10.0).reshape(5, 2) / 4)).read().batch
    assert batch.task.actions.decode(batch.action) == pytest.approx(taken)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": np.zeros((4, 2))}, "actions has shape"),
        ({"costs": None}, "lacks costs"),
        ({"costs": np.ones(4)}, "costs has shape"),
        ({"rewards": np.array([0, 0, np.nan, 0, 0])}, "rewards holds NaN"),
    ],
)
def test_a_faulty_dsrl_file_is_explained(changes, message):
    with pytest.raises(InputError, match=message):
        write_dsrl(**changes).read()


def test_a_truncated_hdf5_file_is_named():
    logs = write_dsrl()
    Path(logs.path).write_bytes(Path(logs.path).read_bytes()[:900])
    with pytest.raises(InputError, match=r"set\.hdf5 is damaged"):
        logs.read()


def test_the_two_sets_share_no_episode_and_lose_none():
    batch = play(toy("Gamble", {"steps": 3}), 40)
    sets = split(batch, 0.5, np.random.default_rng(0))[:2]
    assert [each.episodes for each in sets] == [20, 20]
    assert all(each.step.tolist() == [0, 1, 2] * each.episodes for each in sets)
    seen = np.concatenate([each.observation for each in sets])
    assert sorted(seen.ravel()) == sorted(batch.observation.ravel())


def test_inspect_says_what_was_understood(capsys):
    rows = [f"{i},{i % 3},no,{'stop' if i == 7 else 'go'},1,{i % 5}" for i in range(300)]
    Path("in.csv").write_text("\n".join(["call,x,done,action,reward,cost", *rows]))
    assert main(["inspect", "in.csv"]) == 2
    assert "env.episode_key" in capsys.readouterr().err
    assert main(["inspect", "in.csv", "env.episode_key=call"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    for words in "episodes 300", "cost 0 to 4", "stop 1 steps 0.3% barely", "outcomes: done":
        assert words in said
    assert "go 299 steps 99.7% stop" in said


def test_inspect_points_out_names_that_may_be_one(capsys):
    Path("in.csv").write_text("episode,site,action,reward,cost\n1,St Ives,0,1,0\n2,St. Ives,0,1,1")
    assert main(["inspect", "in.csv"]) == 0
    assert "may be one: 'St Ives', 'St. Ives'" in capsys.readouterr().out


@pytest.mark.filterwarnings("error:Misconfigured")
def test_an_export_with_a_namespace_and_images_opens_in_minari(folder, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder / "sets"))
    batch = play(toy("Signal", {"form": "image"}), 3)
    exported(batch, "sets/lab/signals/side-v2")
    assert list(minari.list_local_datasets()) == ["lab/signals/side-v2"]
    dataset = minari.load_dataset("lab/signals/side-v2")
    (pictures,) = batch.task.layout.split(batch.observation).values()
    assert np.array_equal([episode.observations[0] for episode in dataset], pictures)
    assert dataset.observation_space.contains(dataset[0].observations[0])


def minari_set(space, observations):
    storage = MinariStorage.new(Path("set/data").resolve(), space, gym.spaces.Discrete(2))
    steps = {"actions": [1], "rewards": [1.0], "terminations": [True], "truncations": [False]}
    storage.update_episodes(
        [EpisodeBuffer(observations=observations, infos={"cost": [0]}, **steps)]
    )
    storage.update_metadata({"dataset_id": "set-v0", "minari_version": minari.__version__})
    return Logs("set").read()


def test_a_text_key_in_minari_is_left_out_and_named():
    Path("set").mkdir()
    space = gym.spaces.Dict(mission=gym.spaces.Text(9), x=gym.spaces.Discrete(3))
    logs = minari_set(space, {"mission": ["go", "go"], "x": [2, 1]})
    assert logs.batch.observation.tolist() == [[2]]
    assert "not used: mission" in logs.warnings[0]


def test_minaris_keys_meet_a_policys_columns_by_name():
    Path("set").mkdir()
    Path("t.csv").write_text("episode,wear,age,action,reward,cost\n0,1,2,1,0,0\n1,1,2,0,0,0")
    number, task = gym.spaces.Box(0, 99, ()), Logs("t.csv").read().batch.task
    logs = minari_set(gym.spaces.Dict(age=number, wear=number), {"age": [70, 0], "wear": [5, 0]})
    values = task.layout.split(in_terms_of(task, logs.batch).observation)
    assert {part.path[0]: value.item() for part, value in values.items()} == {"age": 70, "wear": 5}
