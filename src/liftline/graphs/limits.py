"""How large a graph may be. Beyond these sizes its questions take minutes."""

from liftline.errors import LiftlineError

MAX_CHARACTERS, MAX_WRITTEN_EDGES = 1_000_000, 100_000
# Looking for a front door or an instrument searches the graph once for each node.
MAX_EFFECT_NODES, MAX_EFFECT_EDGES = 500, 5_000
# Listing the independencies searches it once for each pair of nodes.
MAX_CHECKED_NODES = 100


def check_size(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LiftlineError(
            f"The graph is over the limit of {limit:,} {what}. Keep the part that matters: for "
            "one effect, that is the treatment, the outcome and their causes."
        )
