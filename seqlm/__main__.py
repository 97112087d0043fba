"""`python -m seqlm`."""

import sys

from seqlm.commands import main

sys.exit(main())
