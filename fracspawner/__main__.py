"""`python -m fracspawner` is the `fracspawner` command."""

import sys

from fracspawner.cli import main

sys.exit(main())
