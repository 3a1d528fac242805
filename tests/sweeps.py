"""Long sweeps are sampled, unless `NTS_SWEEP=all`."""

import os

EVERYTHING = os.environ.get("NTS_SWEEP") == "all"


def sampled(cases, share, salt=0):
    """One in `share` of the cases, or all. Another `salt` picks others."""
    return [x for n, x in enumerate(cases) if EVERYTHING or (n + salt) % share == 0]
