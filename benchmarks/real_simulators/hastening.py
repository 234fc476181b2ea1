"""Making simglucose several times as fast for the judge, with the same numbers. No fit uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any
from unittest.mock import patch


@contextmanager
def hastened(name: str) -> Iterator[None]:
    """Most of its time goes on looking up the patient's constants in pandas."""
    if name != "insulin":
        yield
        return
    patient = import_module("simglucose.patient.t1dpatient").T1DPatient
    controller = import_module("simglucose.controller.basal_bolus_ctrller").BBController
    build = patient.__init__
    dose = cache(controller._bb_policy)

    def build_with_attributes(self: Any, params: Any, *others: Any, **keywords: Any) -> None:
        vars(params).update(params.to_dict())
        build(self, params, *others, **keywords)

    def cached_dose(self: Any, patient_name: str, meal: float, glucose: float, minutes: int) -> Any:
        return dose(
            self, patient_name, meal, glucose if meal else 0, minutes
        )  # only a bolus reads it

    with (
        patch.object(patient, "__init__", build_with_attributes),
        patch.object(controller, "_bb_policy", cached_dose),
    ):
        yield
