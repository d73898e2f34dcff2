"""Where the `dpb` program starts."""

import gc


def start() -> None:
    # Planning makes many objects and few cycles, and what is imported lives to the end. Looking less often
    # for garbage saves a sixth of the time, of `--help` and of a large project alike.
    gc.set_threshold(1_000_000)
    from dpb.cli.main import main

    gc.freeze()
    try:
        main()
    finally:
        gc.freeze()  # or Python's exit would look through it all


if __name__ == "__main__":
    start()
