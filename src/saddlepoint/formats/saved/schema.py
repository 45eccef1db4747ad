"""Version 2 of the saved format. The names of these records and of their fields are those in the file.

A new kind of policy is one more record, named in `Policy`. A new field has a default, and is written only
where it differs from that, so neither needs a new version. Any other change needs one, and a migration.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from saddlepoint.formats.saved.records import (
    Floats,
    Fraction,
    Fractions,
    Indices,
    Integers,
    Labels,
    Mask,
    NonFinite,
    Number,
    Record,
    Whole,
)
from saddlepoint.multiagent import learned_equilibrium
from saddlepoint.policies import (
    continuous,
    fleet,
    formed,
    grid,
    memory,
    memory_policy,
    mixture,
    policy,
    segments,
    tree,
    work_list,
)
from saddlepoint.problems import capacity, criterion, goal, labels, state_action_index, units
from saddlepoint.results import cases, equilibrium, form, frontier, memory_certificate, result, sweep
from saddlepoint.sources import counts, transitions
from saddlepoint.sources.fitted import experience as fitted_experience
from saddlepoint.sources.simulator import evidence, experience, open_check
from saddlepoint.td import q_tables

Kind = Literal["at_least", "at_most"]
Share = Annotated[float, Meta(ge=0, le=1)]
Horizon = Annotated[int, Meta(ge=1)]
Texts = tuple[str, ...]
TargetKey = tuple[str, Kind]
ByTarget = list[tuple[TargetKey, Number]]
Values = dict[str, Number]
Intervals = dict[str, tuple[Number, Number]]


class Criterion(Record):
    holds = criterion.Criterion
    discount: Share
    horizon: Horizon | None = None
    average: bool = False
    clocked: bool = False
    duration: str | None = None


class Target(Record):
    holds = goal.Target
    name: str
    kind: Kind
    number: float


class Goal(Record):
    holds = goal.Goal
    objective: str | None
    maximize: bool
    targets: tuple[Target, ...]
    per_step: bool


class TablePolicy(Record):
    holds: ClassVar[type] = policy.TablePolicy
    states: Labels
    actions: Labels
    first_entry: Indices
    action: Indices
    probability: Floats
    terminal: Mask
    horizon: Horizon | None = None
    unseen_action: Whole | None = None
    clocked: bool = False


class MixturePolicy(Record):
    holds = mixture.MixturePolicy
    members: "tuple[Policy, ...]"
    shares: Floats


class Signature(Record):
    holds = continuous.Signature
    names: Texts
    actions: Labels
    action_type: Annotated[str, Meta(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))\Z")] | None = None


class Grid(Record):
    holds = grid.Grid
    knots: tuple[Floats, ...]


class GridPolicy(Record):
    holds = continuous.GridPolicy
    signature: Signature
    axes: Floats
    grid: Grid
    scores: Floats


class TreePolicy(Record):
    holds = continuous.TreePolicy
    signature: Signature
    measurement: Indices
    threshold: Floats
    children: Indices
    action: Indices


class Layout(Record):
    holds = units.Layout
    states: Labels
    actions: Labels
    clocked: bool = False


class Units(Record):
    holds = units.Units
    names: Labels
    counts: Indices
    layouts: tuple[Layout, ...]
    layout: Indices


class Choices(Record):
    holds = fleet.Choices
    usual: Indices
    node: Integers
    action: Indices
    probability: Floats

    @classmethod
    def fields_of(cls, value: Any) -> dict[str, Any]:
        return super().fields_of(value) | {"usual": value.usual.astype("int32")}


class FleetPolicy(Record):
    holds = fleet.FleetPolicy
    units: Units
    members: tuple[Choices, ...]
    shares: Floats
    horizon: Horizon | None = None


class Capacity(Record):
    holds = capacity.Capacity
    names: Texts
    limits: Floats
    use: Floats
    fallback: Integers


class WorkListPolicy(Record):
    holds = work_list.WorkListPolicy
    plan: FleetPolicy
    capacity: Capacity
    first_pair: Indices
    action: Indices
    advantages: Floats
    prices: Floats
    open_ended: bool = False
    steps: int = 0


class Leaf(Record):
    holds = tree.Leaf
    action: Whole


class Formula(Record):
    holds = tree.Formula
    constant: float
    coefficients: tuple[float, ...]


class AtMost(Record):
    holds = tree.AtMost
    coefficients: tuple[float, ...]
    threshold: float


class Equals(Record):
    holds = tree.Equals
    part: Whole
    text: str


class Split(Record):
    holds = tree.Split
    test: AtMost | Equals
    yes: "Leaf | Formula | Split"
    no: "Leaf | Formula | Split"


class DecisionTree(Record):
    holds = tree.DecisionTree
    parts: Texts
    actions: Labels
    root: Leaf | Formula | Split
    timed: bool = False
    by_name: bool = False


class DecisionTreePolicy(TablePolicy, kw_only=True):
    holds = formed.DecisionTreePolicy
    tree: DecisionTree


class RulePolicy(TablePolicy, kw_only=True):
    holds = formed.RulePolicy
    name: str
    parameters: dict[str, Labels]  # each holds the one value, which may be whatever a label can

    @classmethod
    def fields_of(cls, value: Any) -> dict[str, Any]:
        given = {
            name: labels.Labels([labels.as_label(each)], "parameter")
            for name, each in value.parameters.items()
        }
        return super().fields_of(value) | {"parameters": given}

    def build(self, **fields: Any) -> Any:
        return super().build(
            **fields | {"parameters": {name: each[0] for name, each in fields["parameters"].items()}}
        )


class Segments(Record):
    holds = segments.Segments
    names: Texts
    column: Indices
    threshold: Floats
    category: tuple[str | None, ...]
    passing: Indices


class SegmentPolicy(Record):
    holds = segments.SegmentPolicy
    segments: Segments
    actions: Labels
    chances: Floats


class Event(Record):
    holds = memory.Event
    name: str
    marks: Indices


class Tally(Record):
    holds = memory.Tally
    name: str
    terms: Annotated[tuple[tuple[str, float], ...], Meta(min_length=1)]
    purpose: Literal[0, 1, 2]
    width: Annotated[float, Meta(gt=0)]
    lean: Literal[-1, 0, 1]
    shrinking: bool
    until: Number
    bound: Number
    cutoffs: Floats
    origins: Floats
    charges: Floats
    on_lattice: bool = False
    cap: Number = float("inf")
    slope: float = 0.0
    rebate: float = 0.0


class Memory(Record):
    holds = memory.Memory
    events: tuple[Event, ...]
    tallies: tuple[Tally, ...]
    clock: Annotated[int, Meta(ge=0, le=60_000_000)]
    discount: Share


class MemoryPolicy(Record):
    holds = memory_policy.MemoryPolicy
    states: Labels
    actions: Labels
    memory: Memory
    rows: Floats
    first_entry: Indices
    action: Indices
    probability: Floats
    terminal: Mask
    fallback: Indices
    clocked: bool = False
    improvises: bool = False


Policy = (
    SegmentPolicy
    | FleetPolicy
    | WorkListPolicy
    | DecisionTreePolicy
    | RulePolicy
    | TablePolicy
    | MemoryPolicy
    | MixturePolicy
    | GridPolicy
    | TreePolicy
)


class StateActionIndex(Record):
    holds = state_action_index.StateActionIndex
    states: Labels
    actions: tuple[Labels, Labels]
    sizes: Indices
    offered: tuple[Indices, Indices]


class Counts(Record):
    holds = counts.Counts
    state: Indices
    action: Indices
    successor: Indices
    count: Floats
    means: Floats
    scatter: Floats


class Observations(Record):
    holds: ClassVar[type] = counts.Observations
    index: StateActionIndex
    counts: Counts
    starts: Floats


class Evidence(Record):
    holds = evidence.Evidence
    products: Floats
    steps: float
    unfinished: Whole
    survival: Share
    mean_weight: Share
    extremes: Floats | None = None
    favoured: Indices | None = None


class OpenCheck(Record):
    holds = open_check.OpenCheck
    goal: Goal
    criterion: Criterion
    policy: Policy
    evidence: Evidence
    share: Share
    spliced: bool
    length: Whole
    ends: Floats
    form: str | None = None


class Experience(Observations):
    holds = experience.Experience
    objectives: Texts
    extremes: Floats
    steps: Whole
    checks: Whole
    open_check: OpenCheck | None = None
    contradiction: str | None = None


class QTables(Record):
    holds = q_tables.QTables
    index: StateActionIndex
    method: str
    discount: Share
    steps: Whole
    q: Floats
    visits: Integers
    values: Floats
    strategies: Floats
    stage_games: dict[str, Whole] = field(default_factory=dict)
    goal: Goal | None = None
    extremes: Floats | None = None
    checks: Whole = 0
    open_check: OpenCheck | None = None


class Transitions(Record):
    holds: ClassVar[type] = transitions.Transitions
    states: Floats
    action: Indices
    next_states: Floats
    rewards: Floats
    terminated: Mask
    first: Mask


class FittedExperience(Transitions):
    holds = fitted_experience.FittedExperience
    extremes: Floats
    checks: Whole
    open_check: OpenCheck | None = None


class GameExperience(Record):
    holds = learned_equilibrium.GameExperience
    method: str
    discount: Share
    steps: Whole
    from_environment: bool
    observed: Observations | None = None
    tables: QTables | None = None


class Certificate(Record):
    holds: ClassVar[type] = result.Certificate
    weights: ByTarget
    values: Floats
    ranks: Indices | None = None
    denominator: str | None = None

    @classmethod
    def fields_of(cls, value: Any) -> dict[str, Any]:
        return super().fields_of(value) | {"weights": list(value.weights.items())}

    def build(self, **fields: Any) -> Any:
        return super().build(**fields | {"weights": dict(fields["weights"])})


class Cases(Record):
    holds = cases.Cases
    kind: Literal["intervals", "scenarios", "game", "counts"]
    worst: dict[str, Floats] = field(default_factory=dict)
    scenarios: dict[str, str] = field(default_factory=dict)
    replies: dict[str, TablePolicy] = field(default_factory=dict)
    witness: Floats | None = None
    refuting: str | None = None
    beliefs: Whole | None = None
    weights: Floats | None = None
    share: Share | None = None
    draws: Whole = 0
    prior: float | None = None


class BranchEnd(Record):
    holds = form.BranchEnd
    refuted: bool
    weights: Floats
    values: Floats | None = None
    ranks: Indices | None = None
    denominator: str | None = None


class Rung(Record):
    holds = form.Rung
    leaves: Whole
    values: Values
    met: bool


class FormEvidence(Record):
    holds = form.FormEvidence
    kind: Literal["deterministic", "tree", "rule"]
    ideal: Number | None = None
    limit: Number | None = None
    ladder: tuple[Rung, ...] = ()
    tried: Whole = 0
    exhaustive: bool = False
    splits: Indices | None = None
    ends: tuple[BranchEnd, ...] = ()
    tables: Indices | None = None


class Branch(Record):
    holds = memory_certificate.Branch
    options: Indices
    refuted: bool
    certificate: Certificate


class MemoryCertificate(Certificate, kw_only=True):
    holds = memory_certificate.MemoryCertificate
    memory: Memory
    states: Indices
    contents: Floats
    runs: Indices
    branches: tuple[Branch, ...]
    gauges: tuple[Tally, ...]


class CurvePoint(Record):
    holds = result.CurvePoint
    steps: Whole
    values: Values
    intervals: Intervals | None = None


class Result(Record):
    holds = result.Result
    status: result.Status
    goal: Goal
    criterion: Criterion
    method: str
    values: Values
    closest: Policy
    intervals: Intervals | None = None
    errors: Values | None = None
    state_values: Floats | None = None
    q_values: Floats | None = None
    margin: Number | None = None
    gap: Number | None = None
    prices: ByTarget = field(default_factory=list)
    conflict: tuple[TargetKey, ...] = ()
    relaxed: dict[Kind, Values] | None = None
    form: FormEvidence | None = None
    certificate: Certificate | MemoryCertificate | None = None
    reason: str | None = None
    steps: Whole = 0
    resumed: bool = False
    assumed: Texts = ()
    assumptions: Texts = ()
    warnings: Texts = ()
    tol: float | None = None
    confidence: Share | None = None
    behaviour: Values | None = None
    curve: tuple[CurvePoint, ...] = ()
    experience: Experience | QTables | Transitions | FittedExperience | None = None
    model_options: dict[str, Texts] | None = None
    cases: Cases | None = None

    @classmethod
    def fields_of(cls, value: Any) -> dict[str, Any]:
        return super().fields_of(value) | {"prices": list(value.prices.items())}

    def build(self, **fields: Any) -> Any:
        return super().build(**fields | {"prices": dict(fields["prices"])})


class Frontier(Record):
    holds = frontier.Frontier
    status: result.Status
    goal: Goal
    criterion: Criterion
    objectives: Texts
    minimize: Texts
    points: Floats
    policies: tuple[Policy, ...]
    sizes: Floats
    ranges: Intervals
    weights: Floats
    limits: Floats
    rays: Floats
    convex: bool = True
    gap: Number | None = None
    intervals: Floats | None = None
    reason: str | None = None
    steps: Whole = 0
    assumed: Texts = ()
    assumptions: Texts = ()
    warnings: Texts = ()
    confidence: Share | None = None
    deterministic: bool = False


class Sweep(Record):
    holds = sweep.Sweep
    target: tuple[str, Literal["at_least", "at_most", "capacity"]]
    results: tuple[Result, ...]


Payoff = int | float | NonFinite | Fraction


class Equilibrium(Record):
    holds: ClassVar[type] = equilibrium.Equilibrium
    method: str
    players: tuple[str, str]
    actions: tuple[Labels, Labels]
    strategies: tuple[Floats | Fractions, Floats | Fractions]
    values: tuple[Payoff, Payoff] | None = None
    exploitability: Number | None = None
    states: Labels | None = None
    terminal: Mask | None = None
    state_values: Floats | None = None
    bound: Number | None = None
    steps: Whole = 0
    warnings: Texts = ()
    pareto_dominated: bool | None = None
    global_optimum: bool | None = None
    saddle_point: bool | None = None
    leader: Literal[0, 1] | None = None
    joint: Floats | None = None


class LearnedEquilibrium(Equilibrium, kw_only=True):
    holds = learned_equilibrium.LearnedEquilibrium
    experience: GameExperience
    places: Indices
    assumptions: Texts = ()


class List(Record):
    items: "list[Saved]"

    def build(self, **fields: Any) -> Any:
        return fields["items"]


Answer = Result | Frontier | Sweep | Equilibrium | LearnedEquilibrium
Resumable = Experience | QTables | Transitions | FittedExperience | GameExperience
Saved = Answer | Policy | Resumable | Certificate | MemoryCertificate | CurvePoint | Goal | Target | List
