"""How many processes a build's workers are spread over.

Threads lose about a tenth of their time to each other at the GIL, and more than a few wait for it.
A process, though, takes half a second to start, and holds its own vocabularies and lookups.
"""

import math
from contextlib import ExitStack
from typing import Self

from tensorfmt.pipeline.job import BuildJob
from tensorfmt.pipeline.planning.inventory import Inventory
from tensorfmt.pipeline.runner import Runner
from tensorfmt.spec.transforms.user import Function

PROCESS_BYTES = 256 << 20  # of input; less does not pay for starting a process
WORKERS_IN_PROCESS = 4  # more would wait for the GIL
MOST_LONE_WORKERS = 8  # that get a process each
LOOKUP_GROWTH = 8  # a lookup is parsed and indexed, and takes far more memory than a vocabulary
LARGE_STATE_BYTES = 64 << 20  # with more vocabularies and lookups, processes are kept few


class Spreading(ExitStack):
    """While it is entered, the runner has the processes that this build is worth."""

    def __init__(self, inventory: Inventory, runner: Runner) -> None:
        super().__init__()
        self._runner, self._processes = runner, 1
        sources = [entry.file for inputs in inventory.sources for entry in inputs]
        lookups = [entry.file for inputs in inventory.lookups for entry in inputs]
        self._lookup_bytes = LOOKUP_GROWTH * sum(file.size for file in lookups)
        self._most = sum(file.size for file in sources) // PROCESS_BYTES
        if _has_functions(inventory):
            self._most = 1
        self._urls = [inventory.layout.root, *(file.url for file in (*sources, *lookups))]
        self._urls += [version.url for version in (inventory.frozen, inventory.original) if version]

    def __enter__(self) -> Self:
        self._spread(self._lookup_bytes)
        return self

    def allow_for(self, job: BuildJob) -> None:
        """Call it once the job is fitted, since only then is the size of its state known."""
        self._spread(self._lookup_bytes + sum(entry.bytes for entry in job.fitted.values()))

    def _spread(self, state_bytes: int) -> None:
        workers = self._runner.workers
        lone = min(workers, MOST_LONE_WORKERS) if state_bytes <= LARGE_STATE_BYTES else 1
        processes = min(max(lone, math.ceil(workers / WORKERS_IN_PROCESS)), self._most)
        if processes != self._processes:
            self.close()
            self.enter_context(self._runner.spread(processes, self._urls))
            self._processes = processes


def _has_functions(inventory: Inventory) -> bool:
    """A user's function may rest on what this process has set up, or load a large model."""
    fields = inventory.loaded.spec.fields.values()
    steps = (step for field in fields for step in field.transform or ())
    return any(isinstance(step, Function) for step in steps)
