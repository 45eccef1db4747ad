"""The best total until the episode ends, among the policies that end it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.linalg.chain import EPSILON, Chain, ChoiceChain, largest
from saddlepoint.linalg.condensation import condensation_of
from saddlepoint.linalg.recurrent_classes import RecurrentClasses
from saddlepoint.planning.advantages import (
    LAST_DIGIT,
    ROUNDING,
    Advantages,
    differences,
    idle_steps,
    may_cancel,
)
from saddlepoint.planning.backward_induction import GUESS, SOLVED
from saddlepoint.planning.evaluation import earnings
from saddlepoint.planning.loops import Loop, LoopResponse, PayingLoop, name_loop
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.ordered_sweeps import OrderedSweeps
from saddlepoint.planning.planner import Accuracy, Plan, Planner, has_few_vertices
from saddlepoint.planning.submodel import Reached, is_large
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask, inner
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.runtime.progress import report

# Sweeps leave gains below this share of the policy's largest value to the exact steps that follow them.
_LEAST_GAIN = 1e-13
# A loop that gains less than this share of its own rewards pays nothing but rounding.
_LEAST_LOOP_GAIN = 1e-14


class TotalPlanner(Planner):
    """Policy iteration from a policy that ends. A strict improvement stops ending only in a paying loop."""

    ending = "end the episode"
    _weights: Floats | float = 0.0  # of the latest plan
    _rounds: list[float] | None = None  # while loops may not pay without end: what once round each would gain

    def _begin(self) -> None:
        pairs, start, self._parts = self.pairs, self.model.start, condensation_of(self.pairs)
        self._ends = np.flatnonzero(pairs.terminal)
        self.ranks, self._allowed = self.graph.endings()
        self._cannot_end, self._barred = self.ranks > 0, np.flatnonzero(~self._allowed)
        self._origins = origins = np.arange(pairs.n_states) if start is None else np.flatnonzero(start > 0)
        if self._cannot_end[origins].any():
            raise self._endless(int(origins[np.argmax(self._cannot_end[origins])]))
        self.few_targets = 2 if has_few_vertices(pairs) else 0
        self._acyclic = len(self._parts.closed) == pairs.n_states
        self._inducts = self._acyclic or is_large(self.model)
        if self._cannot_end.any():
            state = quoted(self.model.states[int(np.argmax(self._cannot_end))])
            self.warnings = (
                f"From {self._cannot_end.sum():,} of the states, such as {state}, no policy is sure to "
                f"{self.ending}. The policy keeps clear of them, and their values are NaN.",
            )

    @cached_property
    def _ending(self) -> Indices:
        return self.greedy(self.graph.heading(self._ends, self._allowed))

    @cached_property
    def choice(self) -> Indices:  # type: ignore[override]
        return self._ending.copy()

    @cached_property
    def _chain(self) -> ChoiceChain:
        chain = ChoiceChain(self.pairs, self.choice, 1.0, self._cannot_end)
        chain.ordering = self._parts if self._acyclic else None
        return chain

    @cached_property
    def _relevant(self) -> Mask:
        """(S,) the states in which a loop that pays makes the problem unbounded."""
        return self.graph.reached(self._origins, self._allowed)

    @cached_property
    def _sweeps(self) -> OrderedSweeps:
        sizes = self._parts.sizes
        return OrderedSweeps(self.pairs, copy=8 * sizes[sizes > 1].sum() > self.pairs.n_states)

    def _allowing(self, by_pair: Floats, otherwise: float) -> Floats:
        return np.where(self._allowed, by_pair, otherwise) if len(self._barred) else by_pair

    def consider_every_state(self) -> None:
        self._relevant = ~self._cannot_end

    def _endless(self, origin: int) -> InputError:
        everything = np.ones(len(self._allowed), dtype=np.bool_)
        choice = self.greedy(self.graph.heading(self._ends, everything))
        classes = RecurrentClasses(self.pairs, Strategy.always(choice))
        traps = (
            self.graph.reached(np.array([origin]), self._taken(choice))
            & classes.recurrent
            & ~self.pairs.terminal
        )
        loop = name_loop(self.model, choice[classes.label == classes.label[np.argmax(traps)]])
        return InputError(
            f"At discount 1 the total from state {quoted(self.model.states[origin])} is undefined: "
            f"no policy is sure to {self.ending}, and a run can stay in {loop}. "
            "Name the states where episodes end in `terminal`, "
            "or use a discount below 1, a horizon or averages."
        )

    def _taken(self, pairs: np.ndarray) -> Mask:
        taken = np.zeros(len(self._allowed), dtype=np.bool_)
        taken[pairs] = True
        return taken

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        """Raises `PayingLoop` where there is no best policy."""
        self._weights = weights
        return self.plan_for(self.pairs.weighted(weights), self.pairs.magnitudes(weights), accuracy)

    def plan_for(self, rewards: Floats, sizes: Floats, accuracy: Accuracy) -> Plan:
        """For any `rewards` (L,), whose rounding is a share of `sizes`."""
        plan = self._inducted(rewards, sizes, accuracy) if self._inducts else None
        return plan or self._iterated(rewards, sizes)

    def _inducted(self, rewards: Floats, sizes: Floats, accuracy: Accuracy) -> Plan | None:
        """None if a self-loop pays, cycles are slow to settle, or rounding adds up to too much."""
        status, table, choice = self._sweeps.solve(self._allowing(rewards, -np.inf), sizes)
        self._inducts = status == SOLVED
        if status == GUESS:
            self.choice = choice
            self.choice = choice if self.ends_surely(choice) else self._ending.copy()
        if not self._inducts or not np.isfinite(table.sum()):
            return None
        values, limits = table.T.copy()
        error = self.from_start(limits - values)
        if len(self._barred):
            values[self._cannot_end] = limits[self._cannot_end] = np.nan
        self.choice = choice  # Iteration may go on from here: it cannot see gains that rounding could hide.
        return Plan(choice, values, limits, error, error) if 8 * error <= accuracy(values) else None

    def _iterated(self, rewards: Floats, sizes: Floats) -> Plan:
        plan, found = self._iterated_surely(rewards := self._allowing(rewards, 0.0), sizes)
        if not np.isfinite(plan.above) or not may_cancel(rewards):
            return plan
        # Advantages too small to act on are not small if they are repeated often enough.
        advantages = self._allowing(found.likely(), 0.0)
        overlooked = self._best_total(advantages, rounds := [0.0]) + max(rounds)
        if any(rounds):
            terms = differences(self.pairs, rewards, found.values)[1] + sizes
            # The reward of a random move is a mean, which is rounded in more than its last digit.
            random = np.diff(self.pairs.first_outcome) > 1
            advantages = np.where(random, found.sure, advantages)
            advantages[self.choice] -= (np.where(random, ROUNDING, LAST_DIGIT) * terms)[self.choice]
            overlooked = np.inf if self._loop_pays(self._allowing(advantages, 0.0)) else overlooked
        return replace(plan, above=plan.above + overlooked)

    def _best_total(self, advantages: Floats, rounds: list[float] | None) -> float:
        """From the start. What a loop gains in one round goes to `rounds`, or else raises `PayingLoop`."""
        if not advantages.max() > 0:
            return 0.0
        kept, self._rounds = (self.choice, self.warnings), rounds
        try:
            plan = self._iterated_surely(advantages, np.abs(advantages))[0]
        finally:
            (self.choice, self.warnings), self._rounds = kept, None
        return self.from_start(np.nan_to_num(plan.values))

    def _loop_pays(self, advantages: Floats) -> bool:
        """Whether one gains more than the rounding of the model's numbers and of the weights."""
        try:
            self._best_total(advantages, None)
        except PayingLoop as found:
            if not (self._weights * found.loop.response(self.pairs).values).any():
                self.warnings = (
                    *self.warnings[: int(self._cannot_end.any())],
                    f"The rewards of {name_loop(self.model, found.loop.pairs)} cancel to 14 digits, but not "
                    "to all. If they should, round them. If not, that loop pays without end.",
                )
                return True
        return False

    def _iterated_surely(self, rewards: Floats, sizes: Floats) -> tuple[Plan, Advantages]:
        seen = set[int]()
        found = self._advantages(
            rewards, sizes, self._sweeping(rewards, sizes, seen, np.zeros(len(self.choice)))
        )
        # The gains that are left are small beside the largest value, so each is judged by its own terms.
        idle = 0
        while len(beyond := self._gaining(found)) and self.budget.remains():
            choice = self._improved(np.where(self._allowed, found.sure, -np.inf), rewards, sizes)
            if hash(choice.tobytes()) in seen:
                break
            self.choice, before = choice, found
            seen.add(hash(choice.tobytes()))
            if found.sure[beyond].max() > 10 * _LEAST_GAIN * largest(found.values):
                values = self._sweeping(rewards, sizes, seen, found.values)
            else:
                values = self._values(rewards, found.values)
            found = self._advantages(rewards, sizes, values)
            idle = idle + 1 if found.matches(before) else 0
            if idle > idle_steps(self.pairs):
                beyond = self._gaining(found)
                break
        values, beyond = (
            found.values,
            beyond[self._relevant[self.pairs.state[beyond]]] if len(beyond) else beyond,
        )
        terms = sizes[beyond] + np.abs(values[self.pairs.state[beyond]])
        solved = np.all(found.sure[beyond] <= 2 * _LEAST_LOOP_GAIN * terms)
        errors, start = 4 * EPSILON * np.abs(values) + 1e-3 * np.abs(found.correction), self.model.start
        error = largest(errors) if start is None else inner(start, errors)
        potential = np.where(self._cannot_end, np.nan, values)
        return Plan(self.choice, potential, potential, error if solved else np.inf, error), found

    def _gaining(self, found: Advantages) -> np.ndarray:
        gaining = np.flatnonzero(found.sure > 0)
        return gaining[self._allowed[gaining]]

    def _values(self, rewards: Floats, guess: Floats, residual: float = 0.0) -> Floats:
        self._chain.switch(self.choice)
        return self._chain.values(rewards[self.choice], guess, residual)

    def _sweeping(self, rewards: Floats, sizes: Floats, seen: set[int], values: Floats) -> Floats:
        """Improve `choice` by sweeps that carry a gain along whole paths at once. Returns its values."""
        offered = self._allowing(rewards, -np.inf)
        cyclic, reach = 2 * len(values), 0
        while True:
            # To the rounding of the largest value: only the last policy needs its small ones too.
            values = self._values(rewards, values, 1e-300)
            seen.add(hash(self.choice.tobytes()))
            before, least = cyclic, _LEAST_GAIN * largest(values)
            ahead, choice, changes, cyclic = self._sweeps.improve(offered, values, self.choice, least)
            # Changes that do not die down are a front moving along a path, which is worth following further.
            # Where there are many components, they may only be settling one after another.
            front = cyclic > before / 2 and len(seen) > min(self._parts.breadth - 1, 10)
            if reach := min(2 * reach or 1, 64) if front else 0:
                changed = np.flatnonzero(choice != self.choice)
                self.prioritised_sweep(changed, reach * len(values), offered, ahead, choice, least)
            while changes and not self.ends_surely(choice):
                undone, offered = self._closing_loops(choice, rewards, sizes), offered.copy()
                offered[choice[undone]], choice[undone] = -np.inf, self.choice[undone]
            if not changes or hash(choice.tobytes()) in seen or not self.budget.remains():
                return values if self._chain.factorised and not changes else self._values(rewards, values)
            self.choice = choice
            if not cyclic:  # Most likely the best, which the exact steps will show.
                seen.add(hash(choice.tobytes()))
                return self._values(rewards, values)
            report(f"policy iteration: {len(seen)} policies")

    def _advantages(self, rewards: Floats, sizes: Floats, values: Floats) -> Advantages:
        nothing = np.zeros(len(values))

        def solve(left: Floats) -> tuple[Floats, Floats]:
            left[self._cannot_end] = 0
            return nothing, self._chain.values(left, None, 1e-3 * largest(left))

        return Advantages.of(self.pairs, self.choice, rewards, sizes, solve, (nothing, values))

    def _improved(self, gains: Floats, rewards: Floats, sizes: Floats) -> Indices:
        """`choice` with each state's best pair among those that gain, and that close no loop."""
        while gains.max() > 0:
            best = self.greedy(gains)
            choice = np.where(gains[best] > 0, best, self.choice)
            if self.ends_surely(choice):
                return choice
            gains[choice[self._closing_loops(choice, rewards, sizes)]] = -np.inf
        return self.choice

    def ends_surely(self, choice: Indices) -> bool:
        self._chain.switch(choice)
        stops = self._chain.condensation.roots
        return bool((self.pairs.terminal[stops] | self._cannot_end[stops]).all())

    def _closing_loops(self, choice: Indices, rewards: Floats, sizes: Floats) -> Mask:
        """(S,) the states whose change to `choice` closed a loop. Raises if that pays, and matters."""
        classes = RecurrentClasses(self.pairs, Strategy.always(choice))
        looping = classes.recurrent & ~self.pairs.terminal & ~self._cannot_end
        beyond_rounding = np.where(looping, rewards[choice] - _LEAST_LOOP_GAIN * sizes[choice], 0)
        gain = (
            classes.class_gains(beyond_rounding)[classes.label] if beyond_rounding.max() > 0 else 0 * looping
        )
        if self._rounds is not None:
            self._rounds.append(float(np.bincount(classes.label + 1, gain * self._relevant).max()))
        elif gain.max() > 0:
            matters = (gain * self._relevant).max() > 0
            members = classes.label == classes.label[np.argmax(gain * self._relevant if matters else gain)]
            loop = Loop(choice[members], classes.stationary[members])
            if matters:
                raise PayingLoop(loop)
            self.warnings = (
                *self.warnings[: int(self._cannot_end.any())],
                f"The start never leads to {name_loop(self.model, loop.pairs)}, which pays without end. "
                "In states that do, the policy is not the best.",
            )
        return looping & (choice != self.choice)

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        try:
            return super().best_response(weights, accuracy, proving)
        except PayingLoop as found:
            return found.loop.response(self.pairs)

    def exact_totals(self, choice: Indices) -> Floats:
        return earnings(self.pairs, choice, self.visits(choice))

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
        # Policy iteration has most likely left the factors of the whole chain.
        if self._inducts and (part := Reached.under(self.model, choice)):
            chain = Chain(part.model.pairs, part.strategy, 1.0)
            return part.spread(chain.visits(part.model.needed_start), len(choice))
        self._chain.switch(choice)
        return self._chain.visits(self.model.needed_start)

    def flows(
        self, mixture: Sequence[tuple[float, Response[Indices]]], among: Mask | bool = True
    ) -> tuple[np.ndarray, np.ndarray, Floats]:
        _, pair, flow = super().flows([(share, each) for share, each in mixture if not each.ray], among)
        loops = [(share, each.loop) for share, each in mixture if isinstance(each, LoopResponse)]
        pair = np.concatenate([pair, *(loop.pairs for _, loop in loops)])
        return (
            self.pairs.state[pair],
            pair,
            np.concatenate([flow, *(share * loop.flow for share, loop in loops)]),
        )

    def detour(self, loop: Loop) -> tuple[np.ndarray, Floats]:
        """The pairs and flows of a policy that makes for `loop` for a while, and then ends the episode."""
        goals, start, patience = (
            self.pairs.state[loop.pairs],
            self.model.needed_start,
            1 - 1 / (1 + self.pairs.n_states),
        )
        heading = self.greedy(self.graph.heading(goals, self._allowed))
        stopped = self._cannot_end | self.pairs.terminal | (self.graph.towards(goals, self._allowed)[1] <= 0)
        arrivals = Chain(self.pairs, Strategy.always(heading), patience, stopped).visits(start)
        going = np.where(stopped, 0, arrivals)
        left = arrivals - going + (1 - patience) * (going @ self.pairs.transitions[heading])
        self._chain.switch(self._ending)
        return np.append(heading, self._ending), np.append(going, self._chain.visits(left))

    def strategy(
        self, node: np.ndarray, pair: np.ndarray, flow: Floats, otherwise: Indices | None = None
    ) -> Strategy:
        """As for any planner, but a loop that nothing flows out of gives way to a policy that ends."""
        strategy = super().strategy(node, pair, flow, otherwise)
        stuck = (self.graph.towards(self._ends, self._taken(strategy.pair))[1] < 0) & ~self._cannot_end
        if not stuck.any():
            return strategy
        return super().strategy(strategy.node, strategy.pair, strategy.probability * ~stuck[strategy.node])
