"""The `liftline` process."""

import gc

from liftline.cli import main


def run() -> int:
    # Libraries make many lasting objects as they load. Searching those for garbage, again and
    # again and then at exit, would slow every short command.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
