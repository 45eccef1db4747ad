"""The certificate of a verdict on chances and CVaRs."""

from dataclasses import dataclass

from saddlepoint.policies.memory import Memory, Tally
from saddlepoint.problems.arrays import Floats, Indices
from saddlepoint.problems.goal import TargetKey
from saddlepoint.results.result import Certificate


def counted_in(name: str) -> TargetKey:
    """The key in a certificate's weights of the price of counting an episode in a CVaR that is sought."""
    return f"counted in {name}", "at_most"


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
    states: Indices  # that each of `values` is for; the first is the moment before the start
    contents: Floats  # the step and memory that go with them, one row for each run of `states`
    runs: Indices  # the length of each run
    branches: tuple[Branch, ...]
    gauges: tuple[Tally, ...]  # what the result's own chances and CVaRs were measured with
