import numpy as np
import pyarrow as pa
import pytest

import tensorfmt
from tensorfmt.formats.arrow import ipc as arrow


@pytest.mark.parametrize("start", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("in_dictionary", [False, True])
def test_a_batch_that_unpacks_past_the_limit_is_refused(
    tmp_path, monkeypatch, start, in_dictionary
):
    zeros = pa.array(np.zeros(1 << 20))
    table = pa.table({"x": pa.DictionaryArray.from_arrays([0], zeros) if in_dictionary else zeros})
    options, path = pa.ipc.IpcWriteOptions(compression="zstd"), tmp_path / "a.arrow"
    with start(path, table.schema, options=options) as writer:
        writer.write_table(table)
    assert len(tensorfmt.read_tensor(path)) == len(table)
    monkeypatch.setattr(arrow, "MAX_CHUNK_BYTES", 1 << 20)
    with pytest.raises(tensorfmt.DataError, match="unpacks to 8,388,608"):
        tensorfmt.read_tensor(path)
