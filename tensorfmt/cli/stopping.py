"""Ends a long command promptly on Ctrl-C and SIGTERM."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tensorfmt.cli.output import say

GRACE_SECONDS = 4
_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def prompt_stop() -> Iterator[None]:
    """The signals unwind the run; if something holds it up, the process ends anyway."""
    heard, told = socket.socketpair()
    told.setblocking(False)

    def watch() -> None:
        while (number := heard.recv(1)[0]) not in _STOPS:
            pass
        time.sleep(GRACE_SECONDS)
        os._exit(128 + number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    signal.set_wakeup_fd(told.detach())  # seen even while Prefect has its own handler in place
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. Finished work is kept for the next run.")
        sys.exit(128 + signal.SIGINT)
