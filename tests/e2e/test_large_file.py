"""A file over 2 GB, whose buffers follow the flatbuffer."""

import os

import numpy as np
import pytest

import cases
from builder import Model
from server import Server

ROWS, WIDTH, START = (1 << 21) + 8, 1024, 4096
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(MEMORY < 15 << 30, reason="it needs a machine with 16 GB of memory")
def test_a_table_over_two_gigabytes(tmp_path):
    m = Model()
    table = m.constant(np.zeros([1, 1], np.uint8))
    m.raw.tensors[table.index].shape = [ROWS, WIDTH]
    buffer = m.file.buffers[-1]
    buffer.data, buffer.offset, buffer.size = None, START, ROWS * WIDTH
    m.output(m.op("GATHER", [table, m.input(np.zeros([2], np.int32))]))
    path = tmp_path / "large.tflite"
    with path.open("wb") as file:  # Sparse: only its last row takes room on the disk.
        file.write(m.serialize())
        file.seek(START + (ROWS - 1) * WIDTH)
        file.write(bytes([7] * WIDTH))

    with Server(path) as server:
        call = cases.Call(None, {"t1": np.array([ROWS - 1, 5], np.int32)}, {}, {})
        [rows] = server.infer("large", call).values()
    assert rows.tolist() == [[7] * WIDTH, [0] * WIDTH]
