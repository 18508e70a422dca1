"""How an output stays live in a notebook, with no widget and no script.

The kernel replaces the output by its id. A page that was reloaded has forgotten the id, and a kernel that was
restarted sends nothing. So a live card is sent again even if it is the same, and expires if it is not replaced.
"""

import sys

REDRAW_SECONDS = 0.5
REPEAT_SECONDS = 5


def is_in_notebook() -> bool:
    """Whether this process is a Jupyter kernel."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def expiry(pause: float = REDRAW_SECONDS) -> float:
    """The seconds after which a card that is looked at every `pause` has missed two redraws."""
    return 3 * max(pause, REPEAT_SECONDS)
