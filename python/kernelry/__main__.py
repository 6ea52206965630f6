"""Starts the `kernelry` command, a program that lies in this package."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin" / "kernelry", ["kernelry", *sys.argv[1:]])


if __name__ == "__main__":
    main()
