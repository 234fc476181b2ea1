"""Gymnasium's classic tasks, with their physics as settings."""

from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import Any, ClassVar

from gymnasium.envs.classic_control import cartpole, mountain_car, pendulum

from rl.envs.base import Environment, Simulator
from rl.envs.gym import Gym
from rl.errors import InputError
from rl.types import Horizon, NonNegative, Positive

MAX_TORQUE = 2.0


@dataclass(frozen=True)
class _Classic(Environment):
    """A Gymnasium task without a cost, whose fields are passed to its constructor."""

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
        if not (find_spec("Box2D") and find_spec("pygame")):
            raise InputError("env=lunar_lander needs: pip install Box2D pygame-ce")
        return super().open(render)


@dataclass(frozen=True)
class Pendulum(Environment):
    batched: ClassVar[bool] = False

    gravity: float = 10.0
    free_torque: NonNegative = 2.0  # a step costs its torque above this; the motor gives up to 2
    horizon: Horizon = 200

    def open(self, render: bool = False) -> Simulator:
        most = self.horizon * max(0.0, MAX_TORQUE - self.free_torque)
        physics = {"gravity": self.gravity, "free_torque": self.free_torque}
        return Gym(f"{__name__}:PendulumEnv", physics, self.horizon, max_cost=most).open(render)


class PendulumEnv(pendulum.PendulumEnv):
    def __init__(self, gravity: float, free_torque: float, render_mode: str | None = None) -> None:
        super().__init__(render_mode, gravity)
        self._free_torque = free_torque

    def step(self, u: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, *_ = super().step(u)  # type: ignore[no-untyped-call]
        cost = max(0.0, min(abs(float(u[0])), MAX_TORQUE) - self._free_torque)
        return observation, reward, False, False, {"cost": cost}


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
