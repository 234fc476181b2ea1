"""The tuned numbers of `bftq`, `mftq` and `ftq`. No user should have to decide by them.

Each was set by hand, without a systematic search, on the tasks that its comment names. "The
built-in tasks" are corridors, slot filling and the random finite ones.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class FittedTuning:
    # The schedule, on the built-in tasks.
    least_updates: int = 10  # in an iteration, so that a long horizon still lets each one learn
    target_reuse: int = 2  # a target costs more than a gradient step, so each is used this often
    least_extra_iterations: int = 5  # beyond the horizon, for the network to settle
    most_further_iterations: int = 50  # half the horizon is added to those, up to so many

    # Advantage learning, on Taxi and FrozenLake. The share is scale * (1 - short / horizon).
    gap_short_horizon: int = 10
    gap_scale: float = 1.1
    most_gap_share: float = 0.88
    # On battery trading. Where states do not repeat, the share is at most 1 - middle / horizon,
    gap_middle_horizon: int = 24
    gap_middle_share: float = 0.5  # or this, if that is more

    # On resource gathering. Below this weight decay the first layer starts steeper, in proportion.
    smooth_decay: float = 0.035
    most_sharpness: float = 3.2
    # Optimisers other than AdamW add decay to the gradient, where it acts about this much more.
    coupled_decay_factor: float = 3000

    # Which rows an iteration trains on, where observations repeat.
    evenness: float = 0.75  # 1 would draw all states and actions equally often; on Taxi
    few_rows: int = 20_000  # an iteration can take about all of so many
    retimed_share: float = 0.5  # of the targets from counts, which are made for a random time

    # The pilot fit, on the built-in tasks.
    pilot_shorter_by: int = 3  # it has so many times fewer updates than the fit
    pilot_weight_decay: float = 0.1  # near the middle of `weight_decays`
    pilot_reach: float = 100  # its multipliers run this far to each side of the usual one
    pilot_fitted_multipliers: int = 15  # for each cost, where a network tries them
    pilot_planned_multipliers: int = 43  # where counts do, which is quicker
    least_saving: float = 0.01  # of the reward's spread; below it there is no trade-off
    trade_off_shares: tuple[float, float] = (0.03, 0.95)  # these bound the useful multipliers
    enough_saving: float = 0.97  # the share of all savings that counts as all of them
    least_multiplier_span: float = 16  # from the lowest useful multiplier to the highest
    heads_per_far_head: int = 6  # one head in so many lies beyond the useful multipliers,
    far_ratio_fitted: float = 3  # each about this many times further, after a pilot by a network
    far_ratio_planned: float = 1.8  # or after one by counts, which is surer

    # Choosing the weight decay, on the built-in tasks.
    weight_decays: tuple[float, ...] = (0.01, 0.04, 0.15, 0.35)
    trial_shorter_by: int = 8  # a trial regression has so many times fewer updates than the fit,
    trial_rate_factor: float = 4  # and makes up for it with a higher learning rate
    # A stronger choice is refused if it adds so many standard errors to the held-out error,
    decay_standard_errors: float = 5.0
    smoothing_standard_errors: float = 2.0  # or so many, where it involves the model of outcomes,
    tolerated_error_share: float = 0.03  # or this share of that error

    # The model of outcomes, on slot filling.
    least_ends: int = 30  # held-out steps that end, and that do not, before ends are modelled
    least_end_noise: float = 0.3  # the share of the ends' variance that no model may explain
    outcome_decays: tuple[float, ...] = (0.03, 0.2)  # its own weight decays to choose among
    least_smoothed_decay: float = 0.1  # of the Q-network that learns from its predictions
    outcome_hidden: tuple[int, ...] = (32, 32)
    outcome_batch_size: int = 256
    outcome_learning_rate: float = 5e-3
    outcome_folds: int = 4
    real_correlation: float = 2.5  # standard errors, below which its predictions count as noise
    odd_time_error: float = 6  # standard errors, beyond which a time step keeps its real outcomes
    odd_last_step_ratio: float = 1.5  # so does the last one, beyond this ratio of squared errors
    below_zero: float = 0.04  # a free step's target, as a share of a costly step's usual cost

    # `bftq` alone, on corridors and slot filling.
    start_budgets: int = 25  # the knob values that calibration measures, besides the two extremes
    # The highest useful multiplier is at most so many times the one that saves enough.
    savings_margin: float = 3.0
    # A saving that gives up so many times that multiplier in reward is taken for noise in Q.
    multiplier_margin: float = 4.0
