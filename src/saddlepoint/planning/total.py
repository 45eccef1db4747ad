"""The best total until the episode ends, among the policies that end it."""

from collections.abc import Sequence

import numpy as np

from saddlepoint.linalg.chain import Chain, ChoiceChain, largest
from saddlepoint.linalg.recurrent_classes import RecurrentClasses
from saddlepoint.planning.evaluation import earnings
from saddlepoint.planning.loops import Loop, LoopResponse, PayingLoop, name_loop
from saddlepoint.planning.oracle import Response
from saddlepoint.planning.planner import Accuracy, Plan, Planner
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.arrays import Floats, Indices, Mask
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.runtime.progress import report

# Without a discount no residual bounds the error. Gains below these shares of the values count as rounding.
_LEAST_GAIN = 1e-13
_LEAST_LOOP_GAIN = 2e-12


class TotalPlanner(Planner):
    """Policy iteration from a policy that ends. A strict improvement stops ending only in a paying loop."""

    def _begin(self) -> None:
        self._ends = np.flatnonzero(self.pairs.terminal)
        self.ranks, self._allowed = self.graph.cannot_end()
        self._cannot_end = self.ranks > 0
        start = self.model.start
        origins = np.arange(self.pairs.n_states) if start is None else np.flatnonzero(start)
        self._ending = self.greedy(self.graph.heading(self._ends, self._allowed))
        if self._cannot_end[origins].any():
            raise self._endless(int(origins[np.argmax(self._cannot_end[origins])]))
        # The states in which a loop that pays makes the problem unbounded.
        self._relevant: Mask = self.graph.reached(origins, self._allowed)
        self.choice = self._ending.copy()
        self._chain = ChoiceChain(self.pairs, self.choice, 1.0, self._cannot_end)
        if self._cannot_end.any():
            state = quoted(self.model.states[int(np.argmax(self._cannot_end))])
            self.warnings = (
                f"From {self._cannot_end.sum():,} of the states, such as {state}, no policy is sure to end "
                "the episode. The policy keeps clear of them, and their values are NaN.",
            )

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
            f"no policy is sure to end the episode, which can stay in {loop}. "
            "Name the states where episodes end in `terminal`, "
            "or use a discount below 1, a horizon or averages."
        )

    def _taken(self, pairs: np.ndarray) -> Mask:
        taken = np.zeros(len(self._allowed), dtype=np.bool_)
        taken[pairs] = True
        return taken

    def plan(self, weights: Floats, accuracy: Accuracy) -> Plan:
        """Raises `PayingLoop` where there is no best policy."""
        all_rewards = np.where(self._allowed, self.pairs.weighted(weights), -np.inf)
        rewards, scale = all_rewards.copy(), float(np.abs(weights) @ self.pairs.largest_rewards)
        values, seen = np.zeros(self.pairs.n_states), set()
        order, changes, reach = self._order(self.choice), 2 * len(values), 1
        while True:
            self._chain.switch(self.choice)
            values = self._chain.values(np.where(self._cannot_end, 0, rewards[self.choice]), values)
            size = scale + largest(values[self._relevant])
            seen.add(hash(self.choice.tobytes()))
            choice, before = self.choice.copy(), changes
            changes = self.prioritised_sweep(
                order, reach * len(order), rewards, values.copy(), choice, _LEAST_GAIN * size
            )
            # Changes that do not die down are a front moving along a path, which is worth following further.
            reach = min(2 * reach, 64) if changes > before / 2 else 1
            order = self._without_loops(choice, rewards, _LEAST_LOOP_GAIN * size)
            if hash(choice.tobytes()) in seen or not self.budget.remains():
                break
            self.choice = choice
            report(f"policy iteration: {len(seen)} policies")
        excess = all_rewards + self.pairs.transitions @ values - values[self.pairs.state]
        solved = excess[self._relevant[self.pairs.state]].max() <= 2 * _LEAST_LOOP_GAIN * size
        # The error of a solve that is exact to rounding grows with the length of episodes.
        error = 2e-16 * largest(values[self._relevant]) * self._longest()
        potential = np.where(self._cannot_end, np.nan, values)
        return Plan(self.choice, potential, potential, error if solved else np.inf, error)

    def _longest(self) -> float:
        """About the most moves between states that an episode takes under `choice`, on average."""
        return largest(self._chain.values(self._chain.leaving * self._relevant, None, 0.1)[self._relevant])

    def _order(self, choice: Indices) -> Indices:
        """The states in which `choice` may end the episode, nearest to the end first."""
        return self.graph.towards(self._ends, self._taken(choice[~self._cannot_end]))[0]

    def _without_loops(self, choice: Indices, rewards: Floats, least_gain: float) -> Indices:
        """Undo and forbid the changes that closed a loop, unless it pays and matters. Returns `_order`."""
        while len(order := self._order(choice)) < np.count_nonzero(~self._cannot_end):
            classes = RecurrentClasses(self.pairs, Strategy.always(choice))
            looping = classes.recurrent & ~self.pairs.terminal & ~self._cannot_end
            gain = classes.class_gains(np.where(looping, rewards[choice], 0))[classes.label]
            if gain.max() > least_gain:
                best = np.argmax(np.where(self._relevant, gain, np.minimum(gain, least_gain / 2)))
                matters = self._relevant[best] and gain[best] > least_gain
                members = classes.label == classes.label[best if matters else np.argmax(gain)]
                loop = Loop(choice[members], classes.stationary[members])
                if matters:
                    raise PayingLoop(loop)
                self.warnings = (
                    *self.warnings[: int(self._cannot_end.any())],
                    f"The start never leads to {name_loop(self.model, loop.pairs)}, which pays without end. "
                    "In states that do, the policy is not the best.",
                )
            undone = looping & (choice != self.choice)
            rewards[choice[undone]], choice[undone] = -np.inf, self.choice[undone]
        return order

    def best_response(self, weights: Floats, accuracy: float, proving: bool = True) -> Response[Indices]:
        try:
            return super().best_response(weights, accuracy, proving)
        except PayingLoop as found:
            loop = found.loop
            earned, moved = (
                earnings(self.pairs, loop.pairs, loop.flow),
                np.abs(self.pairs.rewards[:, loop.pairs]) @ loop.flow,
            )
            # What rounding leaves of rewards that cancel would add up over enough steps.
            earned = np.where(np.abs(earned) > _LEAST_GAIN * moved, earned, 0)
            return LoopResponse(loop.pairs, earned, ray=True, loop=loop)

    def visits(self, choice: Indices, residual: float = 0.0) -> Floats:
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
