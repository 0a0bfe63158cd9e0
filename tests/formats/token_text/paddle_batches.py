"""Prints, as JSON, the batches that one of Paddle's datasets makes of a MultiSlot file."""

import json
import sys

import numpy as np
import paddle

kind, path, batch_size, slots = sys.argv[1], sys.argv[2], int(sys.argv[3]), json.loads(sys.argv[4])
paddle.enable_static()
variables = [
    paddle.static.data(name, [-1, width or 1], dtype, lod_level=0 if width else 1)
    for name, dtype, width in slots
]
dataset = getattr(paddle.distributed, kind)()
dataset.init(batch_size=batch_size, thread_num=1, pipe_command="cat", use_var=variables)
dataset.set_filelist([path])
if kind == "InMemoryDataset":
    dataset.load_into_memory()
dataset._prepare_to_run()
place = paddle.base.core.Place()
place.set_place(paddle.CPUPlace())
names = [name for name, _, _ in slots]
feed = paddle.base.core.IterableDatasetWrapper(dataset.dataset, names, [place], batch_size, False)
feed._start()
batches = []
for (tensors,) in iter(feed._next, None):
    batches.append({name: [np.array(t).ravel().tolist(), t.lod()] for name, t in tensors.items()})
print(json.dumps(batches))
