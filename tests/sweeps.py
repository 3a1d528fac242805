"""Long sweeps are sampled, unless `NTS_SWEEP=all`."""

import os

EVERYTHING = os.environ.get("NTS_SWEEP") == "all"
