"""What a snapshot keeps of an answer, for those who write steps and baselines outside a run."""

from mcp_workbench.engine.assertions.answer_rest import DIGEST, rest_of
from mcp_workbench.engine.assertions.ignoring import Ignoring

__all__ = ["DIGEST", "Ignoring", "rest_of"]
