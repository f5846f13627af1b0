"""The command's entry point. It reports expected errors without a traceback."""

import gc
import os
import signal
import sys

from onoma.errors import OnomaError

_SIGNAL_EXIT_BASE = 128  # By shell convention, the exit status after a signal is this plus the signal's number.
_GC_THRESHOLD = 100_000  # Results are many small objects without reference cycles, so collections can be rare.


def main() -> None:
    # Exiting through an exception runs the handlers that delete partial output files.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:  # Respect nohup.
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(_SIGNAL_EXIT_BASE + number))
    # Idle BLAS threads would spin while the kernels load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_GC_THRESHOLD)
    try:
        from onoma.cli import app

        app(prog_name="onoma")
    except KeyboardInterrupt:
        sys.exit(_SIGNAL_EXIT_BASE + signal.SIGINT)
    except OnomaError as error:
        sys.exit(f"onoma: error: {error}")
    except MemoryError:
        sys.exit("onoma: error: Out of memory. Split the input, or use fewer --workers.")
    finally:
        gc.freeze()  # Skip the final collection at exit, which would traverse every object of every library.


if __name__ == "__main__":
    main()
