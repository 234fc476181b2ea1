"""Gymnasium's classic tasks, with their physics as settings. They have no cost."""

from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import ClassVar

from gymnasium.envs.classic_control import cartpole, mountain_car

from rl.envs.base import Environment, Simulator
from rl.envs.gym import Gym
from rl.errors import InputError
from rl.kinds import Horizon, Positive


@dataclass(frozen=True)
class _Classic(Environment):
    batched: ClassVar[bool] = False
    made_by: ClassVar[str]

    def open(self, render: bool = False) -> Simulator:
        physics = asdict(self)
        horizon = physics.pop("horizon")
        return Gym(self.made_by, physics, horizon, cost="none").open(render)


@dataclass(frozen=True)
class CartPole(_Classic):
    made_by = f"{__name__}:CartPoleEnv"

    length: Positive = 0.5  # from the pivot to the pole's centre
    pole_mass: Positive = 0.1
    cart_mass: Positive = 1.0
    force: float = 10.0  # a negative one reverses the actions
    gravity: float = 9.8
    horizon: Horizon = 500


@dataclass(frozen=True)
class MountainCar(_Classic):
    made_by = f"{__name__}:MountainCarEnv"

    force: float = 0.001
    gravity: float = 0.0025
    horizon: Horizon = 200


@dataclass(frozen=True)
class LunarLander(_Classic):
    made_by = "LunarLander-v3"

    gravity: float = -10.0
    enable_wind: bool = False
    wind_power: float = 15.0
    turbulence_power: float = 1.5
    horizon: Horizon = 1000

    def open(self, render: bool = False) -> Simulator:
        if find_spec("Box2D") is None:
            raise InputError("env=lunar_lander needs Box2D. Run: pip install Box2D pygame-ce")
        return super().open(render)


class CartPoleEnv(cartpole.CartPoleEnv):
    def __init__(
        self,
        length: float,
        pole_mass: float,
        cart_mass: float,
        force: float,
        gravity: float,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode=render_mode)
        self.length, self.masspole, self.masscart = length, pole_mass, cart_mass
        self.force_mag, self.gravity = force, gravity
        # Gymnasium derives these two only once.
        self.total_mass, self.polemass_length = pole_mass + cart_mass, pole_mass * length


class MountainCarEnv(mountain_car.MountainCarEnv):
    def __init__(self, force: float, gravity: float, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.force, self.gravity = force, gravity
