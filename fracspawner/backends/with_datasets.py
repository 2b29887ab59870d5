"""Gives a backend's spawner the datasets of the run that it is starting."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from fracspawner.backends import datasets
from fracspawner.messages.spawner import LeaseGrant
from fracspawner.rules.log_lines import log_line
from fracspawner.spawner.mixin import FracMixin


class DatasetsMixin(FracMixin):
    course_datasets: Sequence[datasets.Dataset] = ()

    async def apply_grant(self, grant: LeaseGrant) -> None:
        """A dataset that cannot be had is left out, since the user still needs their files."""
        await super().apply_grant(grant)
        if not grant.datasets:
            return
        found, problems = await asyncio.to_thread(
            datasets.find_all, self.frac_settings, grant.course or "", grant.datasets
        )
        self.override(course_datasets=found)
        for name, problem in problems.items():
            self.say(f"The dataset {name} is left out. {problem}")
            line = log_line("dataset_left_out", course=grant.course, dataset=name, message=problem)
            self.log.warning("fracspawner: %s", line)
