"""What a learner declares that it takes. Refusals, `auto` and the docs' table all follow these."""

from enum import Flag, auto

from rl.data.costs import shown_names
from rl.data.task import Task


class Takes(Flag):
    DISCRETE = auto()
    CONTINUOUS = auto()
    MIXED = auto()
    SIMULATOR = auto()
    LOGS = auto()
    SEVERAL_STEPS = auto()
    SEVERAL_COSTS = auto()
    LIMIT = auto()
    LIMIT_FROM_LOGS = auto()
    TRANSFER = auto()
    IMAGES = auto()
    TEXT = auto()
    MASKS = auto()
    LATENT = auto()
    ONNX = auto()


class Uses(Flag):
    """How a learner gets experience. With only `BATCH`, a run collects in a stage of its own."""

    BATCH = auto()
    SIMULATOR = auto()


NOTHING = Takes(0)
USUAL = Takes.SIMULATOR | Takes.SEVERAL_STEPS | Takes.IMAGES | Takes.MASKS | Takes.ONNX
ANY_COSTS = Takes.SEVERAL_COSTS | Takes.LIMIT | Takes.LIMIT_FROM_LOGS
FROM_A_BATCH = USUAL | Takes.DISCRETE | Takes.LOGS | ANY_COSTS
WORDS = {
    Takes.DISCRETE: "discrete actions",
    Takes.CONTINUOUS: "continuous actions",
    Takes.MIXED: "mixed or whole-number actions",
    Takes.SIMULATOR: "a simulator to explore",
    Takes.LOGS: "logs",
    Takes.SEVERAL_STEPS: "episodes of several steps",
    Takes.SEVERAL_COSTS: "several costs",
    Takes.LIMIT: "risk.limit",
    Takes.LIMIT_FROM_LOGS: "risk.limit from logs",
    Takes.TRANSFER: "transfer between variants",
    Takes.IMAGES: "images",
    Takes.TEXT: "free text",
    Takes.MASKS: "action masks",
    Takes.LATENT: "features=latent",
    Takes.ONNX: "ONNX",
}


def needs_of(task: Task) -> Takes:
    """What a learner must take, going by the task alone."""
    return needs_where(
        DISCRETE=not task.actions.continuous,
        CONTINUOUS=task.actions.continuous and not task.actions.parts,
        MIXED=task.actions.parts,
        LOGS=task.logged,
        SEVERAL_STEPS=not task.one_step,
        SEVERAL_COSTS=shown_names(task.costs),
        IMAGES=task.layout.images,
        TEXT=task.layout.texts,
        MASKS=task.mask_key or task.eligibility,
    )


def needs_where(**conditions: object) -> Takes:
    return Takes(sum(Takes[name].value for name, holds in conditions.items() if holds))


def in_words(takes: Takes, joint: str = " or ") -> str:
    return joint.join(WORDS[each] for each in takes)
