"""Detection quality with default settings. Name modules of this package to run only those."""

import sys
from importlib import import_module


def main():
    for part in sys.argv[1:] or ("networks", "incidents", "false_discoveries", "ranking"):
        import_module(f"benchmarks.detection.{part}").main()


if __name__ == "__main__":
    main()
