"""`python export/to_onnx.py CHECKPOINT --out BUNDLE`, the same as `wlac export`."""

import sys

from wlac.cli.main import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
