"""``python -m cnvlib``."""

import sys

from cnvlib.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
