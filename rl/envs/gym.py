"""Any Gymnasium environment, registered or in the user's own file."""

import inspect
import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, chdir, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import gymnasium
from annotated_types import Ge, Le, Len
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rl.data.actions import Actions
from rl.data.copies import copied
from rl.data.costs import CostNames, Maxima, one_for_each
from rl.data.libraries import is_library
from rl.data.prices import Prices, check_one_source, prices_of
from rl.data.words import listed
from rl.envs import user_code
from rl.envs.base import Environment, Simulator
from rl.envs.gym_options import GymOptions, RewardPart
from rl.envs.gym_simulator import GymSimulator
from rl.envs.gym_vector import VectorSimulator
from rl.envs.registry import register_missing, users_entries
from rl.envs.reuse import Stock, reusing, stock_for
from rl.envs.scenario_simulator import ScenarioSimulator
from rl.envs.scenario_trial import start_scenarios
from rl.envs.scenarios import Entry, Scenarios, check_sizes
from rl.envs.spaces import IMAGE_SIZE, actions_of
from rl.envs.step_functions import step_function
from rl.errors import InputError, suggestion
from rl.types import MAX_HORIZON, Horizon, Seed

LIMIT = "max_episode_steps"
SEEDS = 2**31  # some constructors take no larger one
MOST_COPIED = 1_000_000  # entries of an argument; every instance would hold a larger one again


@dataclass(frozen=True)
class Gym(Environment):
    batched: ClassVar[bool] = False

    id: str  # a registered id, module:Class or path/to/file.py:Class
    kwargs: dict[str, Any] = field(default_factory=dict)
    horizon: Horizon | None = None  # by default, the environment's own time limit
    continuing: bool = False  # the horizon only cuts an endless, discounted task
    cost: str = "reported"  # or none, or a function of (observation, action, next one, info)
    cost_key: str = "cost"
    costs: CostNames = ()  # of several: keys of `info`, or the entries of a vector cost in order
    prices: Prices | None = None  # each action's cost, in place of a reported one
    max_cost: Maxima = None  # the most an episode can cost; makes certificates exact
    features: str | None = None  # a function from an observation to numbers
    mask_key: str = "action_mask"
    image_size: Annotated[int, Ge(8), Le(256)] = IMAGE_SIZE
    copies: Annotated[int, Ge(1), Le(1024)] = 32  # instances that one process steps together
    on_failure: Literal["stop", "max_cost"] = "stop"  # when it raises, crashes or returns NaN
    reward_parts: tuple[RewardPart, ...] = ()  # what each entry of a vector reward adds to
    reward: str | None = None  # a function like that of `cost`, in place of the reported reward
    cost_attribute: str | None = None  # it has the cost of any step whose `info` has none
    cost_persists: bool = False  # an early end's cost is charged for every step up to the horizon
    restore: tuple[str, ...] = ()  # attributes that are put back before each reset
    rebuild: bool = False  # each episode gets a new instance, whose constructor gets the seed
    build_in: str | None = None  # the working directory while the constructor runs
    # Options of reset that each episode draws, each between its least and its greatest value.
    reset_ranges: dict[str, Annotated[tuple[int | float, ...], Len(2, 2)]] = field(
        default_factory=dict
    )
    exogenous: tuple[int | str, ...] | None = None  # columns that no action affects; else found
    scenarios: tuple[Entry, ...] = ()  # each episode gets one of these sets of further `kwargs`,
    reset_options: tuple[Entry, ...] = ()  # and one of these as the options of its reset
    all_scenarios: bool = False  # they are all that there are, and not a sample
    split_seed: Seed | None = None  # which half of a sample is held out; a run puts in its seed

    def __post_init__(self) -> None:
        check_sizes(len(self.scenarios), len(self.reset_options))
        if self.all_scenarios and not (self.scenarios or self.reset_options):
            raise ValueError("all_scenarios needs a list in env.scenarios or env.reset_options")
        check_one_source(self.prices, self.cost, self.costs)
        if {"cost", "-cost"} & set(self.reward_parts) and self.cost != "reported":
            raise ValueError("reward_parts gives the cost, so leave out env.cost")
        if self.reward and self.reward_parts:
            raise ValueError("reward_parts gives the reward, so leave out env.reward")
        if self.cost_attribute and (self.cost != "reported" or self.prices):
            raise ValueError("cost_attribute gives the cost, so leave out env.cost and env.prices")
        if self.cost_persists and (self.prices or self.continuing):
            raise ValueError("cost_persists cannot go with env.prices or env.continuing")
        if self.rebuild and "seed" in self.kwargs:
            raise ValueError("rebuild gives the constructor its seed, so leave out env.kwargs.seed")
        if self.restore and self.rebuild:
            raise ValueError("rebuild gives a new instance, so leave out env.restore")
        for name, (least, greatest) in self.reset_ranges.items():
            if not -math.inf < least <= greatest < math.inf:
                raise ValueError(f"reset_ranges.{name} must be [least, greatest], both finite")
        if self.on_failure == "max_cost" and self.max_cost is None and self.cost != "none":
            raise ValueError("on_failure=max_cost needs env.max_cost, which a failed episode costs")

    def __getstate__(self) -> dict[str, Any]:
        """The caller's function may ask for any id that their program has registered."""
        entries = users_entries() if isinstance(self.id, user_code.InMemory) else {}
        return {"settings": vars(self), "registry": entries}

    def __setstate__(self, state: dict[str, Any]) -> None:
        register_missing(state["registry"])
        vars(self).update(state["settings"])

    @property
    def keeps_to_prices(self) -> bool:
        return self.on_failure == "stop"

    @property
    def exogenous_columns(self) -> tuple[int | str, ...] | None:
        return self.exogenous

    @cached_property
    def listed_scenarios(self) -> Scenarios:
        """They may be just one, which is no sample."""
        lists = self.scenarios or ({},), self.reset_options or ({},)
        return Scenarios(*lists, self.all_scenarios, self.split_seed)

    def open(self, render: bool = False) -> Simulator:
        listed = self.listed_scenarios
        stock = stock_for(self._stock_key, self.id)
        if len(listed) == 1:
            return self._open_plain(listed.arguments[0], listed.options[0], stock, render)
        open_plain = partial(self._open_plain, render=render)
        return ScenarioSimulator(listed, open_plain, stock, self._stock_of_arguments)

    def _stock_of_arguments(self, place: int) -> Stock:
        return stock_for(f"{self._stock_key} {place}", self.id)

    def _open_plain(
        self, arguments: Entry, reset_options: Entry, stock: Stock, render: bool
    ) -> Simulator:
        """The simulator of one scenario."""
        spec = self._registration()
        kwargs = self.kwargs | arguments
        if render:
            kwargs |= self._render_arguments(spec, kwargs)
        make = partial(self._make, spec, kwargs)
        first, is_used = (stock.build(make), False) if render else stock.take(make)
        # A function that calls gymnasium.make returns an environment that knows its own limit.
        limit = getattr(spec or getattr(first, "spec", None), "max_episode_steps", None)
        if spec and (asked := kwargs.get(LIMIT)) is not None:
            if not isinstance(asked, int) or self.horizon not in (None, asked):
                raise InputError(f"env.kwargs.{LIMIT} is the horizon. Give only env.horizon.")
            limit = asked if asked > 0 else None
        horizon = self.horizon or limit
        if horizon and horizon > MAX_HORIZON:
            raise InputError(
                f"{self.id} runs for {horizon:,} steps. Set env.horizon, up to {MAX_HORIZON:,}."
            )
        if self.continuing and not horizon:
            raise InputError("env.continuing needs env.horizon, to say where episodes are cut.")
        if self.cost_persists and not horizon:
            raise InputError(
                "env.cost_persists needs env.horizon, to know how many steps are left."
            )
        is_function = self.cost not in ("reported", "none")
        cost = step_function("env.cost", self.cost) if is_function else self.cost
        most: Any = 0.0 if self.cost == "none" else self.max_cost
        prices: tuple[float, ...] = ()
        space = getattr(first, "single_action_space", getattr(first, "action_space", None))
        if self.prices and space is not None:
            prices, cost = _priced(actions_of(space), self.prices)
            most = horizon * max(0, *prices) if most is None and horizon else most
        options = GymOptions(
            cost=cost,
            cost_key=self.cost_key,
            costs=self.costs,
            prices=prices,
            max_cost=None if most is None else one_for_each(most, self.costs, "env.max_cost"),
            features=user_code.load(self.features) if self.features else None,
            features_name=self.features and Path(self.features).name,
            mask_key=self.mask_key,
            image_size=self.image_size,
            horizon=horizon,
            continuing=self.continuing,
            may_fail=self.on_failure == "max_cost",
            reward_parts=self.reward_parts,
            reward=step_function("env.reward", self.reward) if self.reward else None,
            cost_attribute=self.cost_attribute,
            cost_persists=self.cost_persists,
            restore=self.restore,
            rebuild=self.rebuild,
            reset_ranges=self.reset_ranges,
            action_form=stock.action_form,
            reset_options=reset_options,
        )
        simulator: Simulator
        if isinstance(first, gymnasium.vector.VectorEnv):
            if reset_options or len(self.scenarios) > 1:
                raise InputError(
                    "The copies in a VectorEnv cannot each play a scenario. Give a single "
                    "environment, or leave out env.scenarios and env.reset_options."
                )
            simulator = VectorSimulator(first, options, stock)
        else:
            simulator = GymSimulator(first, make, options, self.copies, render, stock, is_used)
        if self.exogenous:
            simulator.task.layout.columns_named(self.exogenous, "env.exogenous")
        if stock.findings:
            simulator.examine(known=stock.findings)
        return simulator

    @property
    def _stock_key(self) -> str:
        """Equal for the settings under which one instance, and one examination, will do."""
        address = id(self.id.value) if isinstance(self.id, user_code.InMemory) else None
        building = self.kwargs, self.build_in, self.restore, self.rebuild, self.reset_ranges
        reading = self.horizon, self.cost, self.features, self.reward
        listed = self.listed_scenarios
        return repr((self.id, address, building, reading, listed.key, listed.is_too_few))

    def files(self) -> list[Path]:
        """Its code, what its arguments name, and what it reads nearby while it starts."""

        def started() -> list[Path | None]:
            names = self.id, self.cost, self.features or "", self.reward or ""
            sources = [user_code.file_of(name) for name in names]
            if spec := self._registration():
                made = spec.entry_point or spec.vector_entry_point
                sources.append(user_code.file_of(made) if isinstance(made, str) else _source(made))
            if any(source and not is_library(source) for source in sources):
                # An idle instance would read nothing.
                with reusing(), closing(self.open()) as simulator:
                    start_scenarios(simulator)
            return sources

        with self._in_folder():
            paths = _files_named_in([self.kwargs, *self.scenarios, *self.reset_options])
            named = [path.absolute() if self.build_in else path for path in dict.fromkeys(paths)]
        return user_code.code_and_inputs(self.id, started) + named

    def _registration(self) -> EnvSpec | None:
        """The id's entry in Gymnasium's registry, or None where it names a class."""
        if isinstance(self.id, user_code.InMemory):
            return self.id.value if isinstance(self.id.value, EnvSpec) else None
        source, _, name = self.id.rpartition(":")
        if source:
            module = user_code.import_module(source)
            if name not in gymnasium.registry or hasattr(module, name):
                return None
        if name.endswith(".py"):
            raise InputError(f"env.id names a file but no class. Write env.id={name}:YourClass.")
        if not source and name.startswith(("MiniGrid-", "BabyAI-")):
            raise InputError(f"For {name}, write env=minigrid in place of env=gym.")
        if name not in gymnasium.registry:
            raise InputError(
                f"No environment is registered as '{name}'.{suggestion(name, gymnasium.registry)} "
                "For your own, write env.id=path/to/file.py:Class; for one that a package "
                "registers, env.id=package:Id."
            )
        return gymnasium.registry[name]

    def _make(self, spec: EnvSpec | None, kwargs: dict[str, Any], seed: int | None = None) -> Any:
        """A `seed` goes to a constructor that takes one, unless `kwargs` fixes it."""
        kwargs = _with_arrays_copied(kwargs)
        if seed is None and self.rebuild:  # the constructor may need one
            seed = 0
        if seed is not None and self._takes_new_seeds(spec):
            kwargs = {"seed": seed % SEEDS} | kwargs
        maker: Any = None if spec else user_code.load(self.id)
        with self._in_folder(), user_code.user_errors(f"Making {self.id}"):
            if spec is None:
                return maker(**kwargs)
            if spec.entry_point is None:
                limit = spec.max_episode_steps and (self.horizon or spec.max_episode_steps)
                given: dict[str, Any] = {"num_envs": self.copies} | kwargs
                return gymnasium.make_vec(replace(spec, max_episode_steps=limit), **given)
            # We keep the time ourselves. Gymnasium's limit and checker refuse six-value steps.
            unlimited = replace(spec, max_episode_steps=None)
            return gymnasium.make(unlimited, **kwargs | {LIMIT: None, "disable_env_checker": True})

    def _in_folder(self) -> AbstractContextManager[None]:
        if self.build_in is None:
            return nullcontext()
        if not (folder := Path(self.build_in).expanduser()).is_dir():
            raise InputError(f"env.build_in must name a folder, and {folder} is none.")
        return chdir(folder)

    def _takes_new_seeds(self, spec: EnvSpec | None) -> bool:
        """A seed that has a default may choose the task, so only `rebuild` replaces that."""
        maker: Any = user_code.load(self.id) if spec is None else spec.entry_point
        with suppress(TypeError, ValueError):  # native code may not say
            constructor = load_env_creator(maker) if isinstance(maker, str) else maker
            if seed := inspect.signature(constructor).parameters.get("seed"):
                fixed = spec.kwargs.get("seed", seed.default) if spec else seed.default
                return self.rebuild or fixed is None
        return False

    def _render_arguments(self, spec: EnvSpec | None, kwargs: dict[str, Any]) -> dict[str, str]:
        # With the "dummy" driver, highway-env draws only black.
        os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        plain = self._make(spec, kwargs)
        modes = getattr(plain, "metadata", {}).get("render_modes", ())
        mode = next((mode for mode in ("rgb_array", "ansi") if mode in modes), None)
        if mode is None:
            return {}
        if spec is None:
            takes = inspect.signature(user_code.load(self.id)).parameters
            if "render_mode" not in takes and all(p.kind != p.VAR_KEYWORD for p in takes.values()):
                return {}
        return {"render_mode": mode}


def _priced(actions: Actions, given: Prices) -> tuple[tuple[float, ...], Callable[..., float]]:
    """Each action's price, and the cost function that charges it."""
    prices, spare = prices_of(actions, given)
    if spare:
        raise InputError(f"env.prices names {listed(spare)}, which this task has no action for.")
    return prices, lambda _, action, *after: prices[actions.number_of(action)[0]]


def _with_arrays_copied(value: Any) -> Any:
    """A constructor may change an array or a table. Other arguments may be meant to be shared."""
    if type(value) is dict:
        items = {key: _with_arrays_copied(item) for key, item in value.items()}
        return value if all(items[key] is value[key] for key in value) else items
    is_array = (
        hasattr(type(value), "__array__") and math.prod(getattr(value, "shape", ())) <= MOST_COPIED
    )
    return copied(value) if is_array else value


def _source(maker: Any) -> Path | None:
    file = getattr(inspect.getmodule(maker), "__file__", None)
    return Path(file) if file else None


def _files_named_in(value: Any) -> list[Path]:
    if isinstance(value, dict):
        return _files_named_in(list(value.values()))
    if isinstance(value, list):
        return [path for item in value for path in _files_named_in(item)]
    if not isinstance(value, str) or not value.strip("/\\"):
        return []
    path = os.path.expanduser(value)
    return [Path(path)] if os.path.isfile(path) or os.path.isdir(path) else []
