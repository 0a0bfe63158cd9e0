import multiprocessing
import threading
import time

import pytest
from numba.core.compiler_lock import global_compiler_lock

from tensorfmt.kernels.jit import kernel

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def test_a_fork_waits_for_a_thread_that_is_compiling():
    def compile_slowly():
        with global_compiler_lock:
            started.set()
            time.sleep(0.2)

    started = threading.Event()
    threading.Thread(target=compile_slowly).start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=kernel(lambda: 1), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
