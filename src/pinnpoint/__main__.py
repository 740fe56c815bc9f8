"""`python -m pinnpoint` is the `pinnpoint` command."""

import sys

from pinnpoint.cli import main

sys.exit(main())
