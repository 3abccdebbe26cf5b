"""The `fairfhe` command in a folder, tied to the workbench: it ends when its standard input is closed.

That happens on Stop, and however the workbench ends, on every system.
"""

import _thread
import os
import signal
import sys
import threading
import time

from ._cli import main

_GRACE_SECONDS = 3  # in which an interrupted command tells ML and tidies up. A local ML ends with it in any case
_INTERRUPTED = 130


def _end_with(workbench: int) -> None:
    os.read(workbench, 1)  # the workbench holds the other end, and never writes
    _thread.interrupt_main(signal.SIGTERM)  # which calls Python's handler, and sends no signal
    time.sleep(_GRACE_SECONDS)
    os._exit(_INTERRUPTED)


if __name__ == "__main__":
    os.chdir(sys.argv.pop(1))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # on Windows, a library cannot load while a thread waits on standard input
        os.dup2(nothing.fileno(), 0)
    threading.Thread(target=_end_with, args=(pipe,), daemon=True).start()
    main()
