"""What every command does around its work: progress without library chatter, and errors without tracebacks."""

import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from grounding.errors import GroundingError


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"Warning: {message}", file=sys.stderr)


@contextmanager
def console(progress: TextIO | None = None) -> Iterator[None]:
    """Send the package's log to `progress`, standard error by default, and turn a user's error into an exit."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # The libraries make a million lasting objects as they load. Searching them for garbage, then and again at the exit,
    # would take a fifth of a prediction's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    logging.getLogger().setLevel(logging.WARNING)
    log = logging.getLogger("grounding")
    handler = logging.StreamHandler(progress)
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    # A profiler's table goes where the run's own lines go.
    lightning = logging.getLogger("pytorch_lightning.profilers")
    lightning.handlers, lightning.propagate = [handler], False
    try:
        with warnings.catch_warnings():
            # Lightning's advice is about choices that are deliberate here, such as the number of loader workers.
            warnings.filterwarnings("ignore", module=r"pytorch_lightning|lightning_fabric")
            warnings.showwarning = _show_warning
            yield
    except GroundingError as error:
        # A loader worker's error comes back wrapped in its traceback.
        sys.exit(f"Error: {str(error).rpartition('GroundingError: ')[2].strip()}")
    except KeyboardInterrupt:
        sys.exit("Stopped.")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
    finally:
        for one in (log, lightning):
            one.handlers, one.propagate = [], True
