"""The certificate of a verdict on chances and CVaRs."""

from dataclasses import dataclass

from saddlepoint.policies.memory import Memory, Tally
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.results.result import Certificate


@dataclass(frozen=True, eq=False)
class Branch:
    """A bound on the policies that begin with one of `options`: an origin for each tally, in C order."""

    options: Indices
    refuted: bool  # none of them meets the targets; otherwise none beats the objective by more than the gap
    certificate: Certificate


@dataclass(frozen=True, eq=False, kw_only=True)
class MemoryCertificate(Certificate):
    """Certificates on the product of the model and `memory`, which rounds in the policies' favour.

    The branches cover every threshold of each CVaR. `weights`, `values` and `ranks` are those of one branch.
    """

    memory: Memory
    rows: (
        Floats  # the state and memory that each of `values` is for; the first is the moment before the start
    )
    branches: tuple[Branch, ...]
    gauges: tuple[Tally, ...]  # what the result's own chances and CVaRs were measured with
