"""The ``IRHeader`` that opens an MXNet record. Words are little-endian.

bytes   field
0-3     n, the number of labels that follow the header
4-7     float32, the label if n is 0
8-23    two uint64: id and id2
24-     n float32, then the payload
"""

import numpy as np

from tensorfmt.columns import Array
from tensorfmt.kernels.stretches import gather
from tensorfmt.recordio.records import PREFIX, Records

HEADER = np.dtype([("labels", "<u4"), ("label", "<f4"), ("id", "<u8"), ("id2", "<u8")])
LABEL_BYTES = 4


class Headers:
    """Many records' headers. A record that is not ``whole`` has a label of 0 and nothing else."""

    def __init__(self, records: Records) -> None:
        self.data = records.data
        self._starts, ends = records.offsets[:-1] + PREFIX, records.offsets[1:]
        fits = ends - self._starts >= HEADER.itemsize
        self.fields = gather(self.data, self._starts, fits * HEADER.itemsize)[1].view(HEADER)
        if not fits.all():
            found, self.fields = self.fields, np.zeros(len(records), HEADER)
            self.fields[fits] = found
        stated = self.fields["labels"].astype(np.int64)
        payloads = self._starts + HEADER.itemsize + LABEL_BYTES * stated
        self.whole = payloads <= ends
        self.label_counts = stated * self.whole  # 0 for the header's own label
        self.payload_starts = np.minimum(payloads, ends)
        self.payload_sizes = ends - self.payload_starts

    def labels(self, chosen: Array) -> tuple[Array, Array]:
        """Each chosen record's offset among the labels, and the labels. They must be whole."""
        counts = self.label_counts[chosen]
        starts = self._starts[chosen] + np.where(counts, HEADER.itemsize, 4)
        bounds, values = gather(self.data, starts, np.maximum(counts, 1) * LABEL_BYTES)
        return bounds // LABEL_BYTES, values.view(np.float32)
