"""InsightFace's layout, in which some records are not samples but ranges of keys.

    key 0          labels [a, b], no payload; it may lie anywhere in the file
    keys 1..a-1    the images
    keys a..b-1    one for each identity: the half-open range of its images' keys, no payload

Labels are float32, so past 2^24 they are the keys rounded.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorfmt import columns, storage
from tensorfmt.columns import Array
from tensorfmt.errors import DataError
from tensorfmt.formats.mxnet.header import Headers
from tensorfmt.formats.mxnet_index import Index, joined_integers
from tensorfmt.recordio import Chunk


def range_records(headers: Headers) -> Array:
    """Which records have no payload, and two labels that could be a range of keys."""
    found: Array = (headers.label_counts == 2) & (headers.payload_sizes == 0)
    if found.any():
        low, high = headers.labels(found)[1].reshape(-1, 2).T
        with np.errstate(invalid="ignore"):
            found[found] = (low >= 1) & (low <= high) & (low % 1 == 0) & (high % 1 == 0)
    return found


class Ranges:
    """A whole file's ``range_records``."""

    def __init__(self) -> None:
        self._starts: list[Array] = []
        self._ids: list[Array] = []
        self._labels: list[Array] = []
        self._others = self._payloads = 0

    def __bool__(self) -> bool:
        return bool(self._starts)

    def add(self, headers: Headers, chunk: Chunk) -> Array:
        found = range_records(headers)
        self._others += int(np.count_nonzero(~found))
        self._payloads += int(np.count_nonzero(headers.payload_sizes))
        if found.any():
            self._starts.append(np.asarray(chunk.starts)[found])
            self._ids.append(headers.fields["id"][found])
            self._labels.append(headers.labels(found)[1].reshape(-1, 2))
        return found

    def _keys(self, index: storage.File | None) -> pa.Array:
        """The records' keys as text. With no index they are the ids, as in InsightFace's files."""
        listed = Index.read(index).keys_at(joined_integers(self._starts)) if index else None
        ids = columns.from_numpy(joined_integers(self._ids))
        return ids.cast(pa.string()) if listed is None else listed

    def are_insightface(self, url: str, index: storage.File | None) -> bool:
        """Whether the file has InsightFace's layout. A partial match raises an error."""
        if not self:
            return False
        keys, images = self._keys(index), self._others
        if not self._payloads and "0" not in keys.to_pylist():
            return False  # a file of labels alone
        first, end = images + 1, images + len(keys)
        wanted = columns.from_numpy(np.append(0, np.arange(first, end))).cast(pa.string())
        order = pc.index_in(wanted, keys)
        if not order.null_count and end > first and self._payloads == images > 0:
            labels = np.concatenate(self._labels)[columns.to_numpy(order)]
            bounds = np.append(1, labels[1:, 1])
            covered = np.array_equal(labels[1:, 0], bounds[:-1]) and bounds[-1] == labels[0, 0]
            if covered and np.array_equal(labels[0], np.array([first, end], np.float32)):
                return True
        raise DataError(
            f"{len(keys):,} of its records look like InsightFace's ranges of keys, having two "
            "whole labels and no payload, but the file as a whole does not fit that layout",
            path=url,
            remedy='Set layout to "insightface" to leave them out, or "plain" to keep them as rows',
        )
