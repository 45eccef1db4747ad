"""What is read of a UMB file's index.json."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=0)]
Part = Literal["states", "choices", "branches"]


class SizedType(Struct):
    type: str
    size: Annotated[int, Meta(gt=0)] | None = None  # in bits


class Annotation(Struct, rename="kebab"):
    type: SizedType
    applies_to: Annotated[list[Part], Meta(min_length=1)]
    alias: str | None = None
    probability_type: SizedType | None = None


class Annotations(Struct):
    rewards: dict[str, Annotation] = {}
    aps: dict[str, Annotation] = {}


class TransitionSystem(Struct, rename="kebab"):
    time: Literal["discrete", "stochastic", "urgent-stochastic"]
    players: Count = field(name="#players")
    states: Annotated[int, Meta(gt=0)] = field(name="#states")
    initial_states: Count = field(name="#initial-states")
    choices: Count = field(name="#choices")
    branches: Count = field(name="#branches")
    observations: Count = field(name="#observations")
    branch_probability_type: SizedType | None = None

    @property
    def model_type(self) -> str:
        if self.players > 1:
            return "stochastic game (SMG)"
        if self.time != "discrete":
            timed = "CTMDP" if self.players else "CTMC"
            return timed if self.time == "stochastic" else "Markov automaton (MA)"
        if self.branch_probability_type is None:
            return "LTS"
        kind = "POMDP" if self.observations else "MDP" if self.players else "DTMC"
        return f"interval {kind}" if self.branch_probability_type.type.endswith("-interval") else kind


class ModelData(Struct):
    comment: str | None = None


class Index(Struct, rename="kebab"):
    format_version: Count
    transition_system: TransitionSystem
    model_data: ModelData = field(default_factory=ModelData)
    annotations: Annotations = field(default_factory=Annotations)
