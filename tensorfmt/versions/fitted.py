"""A version's fitted statistics and vocabularies."""

from typing import Any

import pyarrow as pa

from tensorfmt.spec.transforms.step import FittedStep
from tensorfmt.versions.manifest import Entry, read_entry


def load_state(step: FittedStep, folder: str, entry: Entry) -> Any:
    return step.load(pa.ipc.open_file(read_entry(folder, entry)).read_all())
