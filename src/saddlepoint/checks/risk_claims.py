"""Checks a verdict on chances and CVaRs, on products that are built afresh."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from saddlepoint.checks.claims import NOT_REFUTED, Claims
from saddlepoint.checks.dual_bound import ROUNDING, DualBound
from saddlepoint.checks.policy_values import policy_values
from saddlepoint.checks.requirements import (
    Requirement,
    bounded_denominator,
    dividing_by,
    require,
    size_of,
)
from saddlepoint.checks.tally_rules import TallyRules
from saddlepoint.checks.unfolding import Unfolded, Unfolding, keys
from saddlepoint.policies.memory import LISTING, Event, Memory, Tally
from saddlepoint.policies.memory_policy import MemoryPolicy, members_of
from saddlepoint.problems.arrays import Floats, Mask, owners, sums_by
from saddlepoint.problems.combinations import parts_of
from saddlepoint.problems.criterion import Criterion
from saddlepoint.problems.errors import InputError, quoted
from saddlepoint.problems.goal import TargetKey
from saddlepoint.problems.mdp import MDP
from saddlepoint.problems.quantities import CVaR, Reach, Tail
from saddlepoint.problems.risks import (
    TIE,
    fine,
    gains_of,
    marks_of,
    posed_risks,
    side_of,
    steps_that_count,
    terms_of,
    upper_tail,
)
from saddlepoint.results.memory_certificate import Branch, MemoryCertificate, counted_in
from saddlepoint.results.result import Certificate, Result, Status


class RiskClaims(Claims):
    """Values are in the user's units, by the model's objectives and then the chances and CVaRs."""

    def __init__(self, model: MDP, result: Result) -> None:
        self.model, self.risks = model, posed_risks(model, result.goal.quantities)
        super().__init__(result, (*model.objectives, *self.risks), model.criterion)
        self.unit = 1 / self.steps
        members = members_of(result.closest)
        require(all(isinstance(each, MemoryPolicy) for _, each in members), "the policy keeps no memory")
        self.members = [
            (share, each.restated(model.states, model.actions, model.criterion)) for share, each in members
        ]
        self.order = members[0][1].states.positions_of(model.states)
        self._ruling: set[TargetKey] = set()  # targets by which a proof has ruled pairs out

    @cached_property
    def certificate(self) -> MemoryCertificate:
        certificate = self.result.certificate
        require(
            isinstance(certificate, MemoryCertificate), "the certificate is not one for a policy with memory"
        )
        assert isinstance(certificate, MemoryCertificate)
        tallies = (*certificate.memory.tallies, *certificate.gauges)
        require(
            all(each.cutoffs.shape[2] == len(self.order) for each in tallies),
            "the certificate is for other states",
        )
        return certificate

    @cached_property
    def _rows(self) -> Floats:
        """The state and memory that each of the certificate's values is for."""
        states, contents, runs = self.certificate.states, self.certificate.contents, self.certificate.runs
        fits = contents.ndim == 2 and runs.shape == contents.shape[:1] and states.shape == (runs.sum(),)
        require(fits and runs.min(initial=0) >= 0, "the certificate does not give each state a memory")
        return np.column_stack([states, np.repeat(contents, runs, axis=0)])

    def check(self) -> None:
        result = self.result
        tables = result.state_values is not None or result.q_values is not None
        require(not tables, "a policy with memory has no state values")
        self._check_values()
        if self.exact and (self.goal.objective is None or result.status == Status.INFEASIBLE):
            require(result.gap is None and not result.prices, "only a best objective has a gap and prices")
        if result.status == Status.INFEASIBLE:
            self._check_infeasible()
            return
        for each in self.targets:
            require(self._holds(each), f"the policy misses the target {each.target}")
        if self.goal.objective is not None and self.exact:
            self._check_best(self.goal.objective)

    def _totals(self, unfolded: Unfolded, model: MDP, columns: list[int]) -> Floats:
        """(2, K, columns) the totals, and those of absolute rewards, after each origin."""
        found = policy_values(model, unfolded.policy, columns, np.zeros(len(columns)), None, True)
        pairs, count = model.pairs, len(unfolded.origins)
        first = pairs.rewards[columns, :count].T * (not model.average)
        moves = pairs.transitions[:count]
        return np.array([first + moves @ found.totals, np.abs(first) + moves @ found.collected])

    def _followed(self, memory: Memory) -> Floats:
        """(2, K) of the one quantity that `memory` is for."""
        found = [(share, Unfolding(self.model, memory, policy).run()) for share, policy in self.members]
        column = [len(self.model.objectives)]
        return np.sum(
            [share * self._totals(each, each.model, column)[..., 0] for share, each in found], axis=0
        )

    def _means(self) -> Floats:
        """(2, J) of the model's own objectives."""
        model, means = self.model, np.zeros((2, len(self.model.objectives)))
        for share, policy in self.members:
            clock = steps_that_count(model) if policy.memory.clock or model.criterion.stages else 0
            unfolded = Unfolding(model, Memory((), (), clock, model.discount), policy).run()
            chain = (
                unfolded.model
                if clock
                else unfolded.model.changed(criterion=Criterion(model.discount, None, model.average))
            )
            means += share * self.unit * self._totals(unfolded, chain, list(range(means.shape[1])))[:, 0]
        return means

    def _memory(self, tally: Tally) -> Memory:
        return Memory((), (tally,), steps_that_count(self.model), self.model.discount)

    def _sound(self, tally: Tally, lean: int) -> TallyRules:
        risk = self.risks[tally.name]
        assert not isinstance(risk, Reach)
        rules = TallyRules(self.model, tally, risk, self.unit)

        def every_total() -> Floats:
            listing = replace(tally, purpose=LISTING, origins=np.zeros(1))
            unfolded = Unfolding(self.model, self._memory(listing)).run()
            return unfolded.rows[unfolded.model.terminal, 2]

        require(
            rules.bounds(lean, every_total), f"the running total for {quoted(tally.name)} does not bound it"
        )
        return rules

    def _measured(self, name: str, risk: Tail | CVaR) -> tuple[float, float]:
        """The least and the most that it can be."""
        stated = self.certificate.gauges if self.exact else (self._listing(name, risk),)
        gauges = Memory((), stated, 0, 1.0).reordered(self.order).tallies
        own = [each for each in gauges if each.name == name]
        require(own, f"the certificate does not say how {quoted(name)} was measured")
        if isinstance(risk, CVaR) and len(own) == 1 and (least := self._at_a_dip(own[0], risk)) is not None:
            return side_of(risk) * least, side_of(risk) * least
        ends, values = [], np.zeros(0)
        for tally, lean in ((own[0], -1), (own[-1], 1)):
            rules = self._sound(tally, lean)
            if tally.purpose == LISTING:
                value = upper_tail(risk, *self._distribution(tally), rules.scale)
                if not tally.lean:
                    return value, value
                ends.append(side_of(risk) * value + float(tally.charges[0]))
                continue
            if lean < 0 or len(own) > 1:
                values = self._followed(self._memory(tally))[0]
            counted = values / risk.share + tally.charges if isinstance(risk, CVaR) else values
            ends.append(float(counted[~tally.beyond | (lean < 0)].min()))
        return (ends[0], ends[1]) if isinstance(risk, Tail) or risk.high else (-ends[1], -ends[0])

    def _at_a_dip(self, tally: Tally, risk: CVaR) -> float | None:
        """A CVaR is convex in its threshold, so three neighbours on a lattice can show where it is least."""
        if tally.lean or tally.purpose == LISTING or np.diff(tally.origins).tolist() != [-1, -1]:
            return None
        if tally.cap < np.inf or not self._sound(tally, 1).lattice:
            return None
        points = -tally.origins * tally.width
        counted = self._followed(self._memory(tally))[0] / risk.share + points
        dips = counted[1] <= counted.min() + TIE * np.abs([counted, points]).max()
        return float(counted.min()) if dips else None

    def _listing(self, name: str, risk: Tail | CVaR) -> Tally:
        """The total itself, for a sampled result, which has no certificate."""
        terms, zero = terms_of(risk, self.unit), np.zeros(1)
        width, cutoffs = 2.0**-47 * fine(*gains_of(self.model, terms)), np.zeros((2, 1, len(self.order)))
        return Tally(name, terms, LISTING, width, 0, False, np.inf, np.inf, cutoffs, zero, zero)

    def _distribution(self, tally: Tally) -> tuple[Floats, Floats]:
        """The totals in order and their chances, by carrying all probability forward until it has ended."""
        totals, chances = [], []
        for share, policy in self.members:
            unfolded = Unfolding(self.model, self._memory(tally), policy).run()
            pairs, ended = unfolded.model.pairs, unfolded.model.terminal
            moves = pairs.transitions.tocoo()
            flow = moves.data * unfolded.share[moves.row]
            totals.append(unfolded.rows[ended, 2 + len(policy.memory.events)] * tally.width)
            chances.append(share * _absorbed(pairs.state[moves.row], moves.col, flow, len(ended))[ended])
        require(abs(np.concatenate(chances).sum() - 1) < 1e-9, "the policy may never end")
        points, which = np.unique(np.concatenate(totals), return_inverse=True)
        return points, sums_by(which, np.concatenate(chances))

    @cached_property
    def _earned(self) -> Floats:
        """(3, names) the least and the most that each value can be, and its absolute rewards."""
        model, (values, collected) = self.model, self._means()
        columns = list(zip(values, values, collected, strict=True))
        for name, risk in self.risks.items():
            if isinstance(risk, Reach):
                events = (Event(name, marks_of(model, risk)),)
                chance = self._followed(Memory(events, (), model.criterion.stages or 0, model.discount))[0, 0]
                columns.append((chance, chance, chance))
            else:
                low, high = self._measured(name, risk)
                terms = risk.total.terms if isinstance(risk, CVaR) else ()
                behind = sum(abs(factor) * collected[self.names.index(each)] for each, factor in terms)
                columns.append((low, high, max(behind, abs(low), abs(high))))
        return np.array(columns).T

    def _holds(self, target: Requirement) -> bool:
        return target.holds(self._earned[int(target.side < 0)], self._earned[2], self.tol)

    def _check_values(self) -> None:
        result, (low, high, collected) = self.result, self._earned
        require(
            set(self.names) <= set(result.values) <= {*self.names, *self.ratios},
            "the values are not those of the goal",
        )
        require(
            np.isfinite(low[self._named(self.names)]).all(),
            "the policy has no total: it may never end or rest",
        )
        room = self.tol * size_of(np.maximum(np.abs(low), np.abs(high)), collected)
        for name, least, most, slack in zip(self.names, low, high, room, strict=True):
            stated = result.values[name]
            below, above = (result.intervals or {}).get(name, (stated, stated))
            fits = (
                least - slack <= stated <= most + slack and below <= least + slack and above >= most - slack
            )
            if not self.exact:
                fits = below <= most + slack and above >= least - slack
            require(
                fits or np.array_equal(stated, least, equal_nan=True),
                f"the policy earns {most:.9g} of {name}, not {stated:.9g}",
            )
        self._check_ratios(self.model)
        if self.exact and self.targets and all(each.per(low) > 0 for each in self.targets):
            self._check_margin(
                min(each.share(low if each.side > 0 else high, collected) for each in self.targets)
            )

    def _named(self, names: Sequence[str]) -> list[int]:
        return [names.index(part) for text in self.goal.quantities for part in parts_of(text, names) if part]

    @cached_property
    def _product(self) -> tuple[MDP, np.ndarray]:
        """In which no policy looks worse than it is, and the position of each state in the certificate."""
        model, memory = self.model, self.certificate.memory.reordered(self.order)
        timeless = not memory.tallies and set(self.goal.quantities) <= set(self.risks)
        clock = (model.criterion.stages or 0) if timeless else steps_that_count(model)
        require(
            sorted(memory.names) == sorted(self.risks) and memory.clock == clock,
            "the certificate's memory is for another goal",
        )
        for event in memory.events:
            risk = self.risks[event.name]
            same = isinstance(risk, Reach) and np.array_equal(event.marks, marks_of(model, risk))
            require(same, f"the certificate marks other states for {quoted(event.name)}")
        unfolded = Unfolding(model, memory).run()
        rewards, count = unfolded.model.pairs.rewards.copy(), len(unfolded.origins)
        rewards[: len(model.objectives)] *= self.unit
        wanted = [(self.goal.objective, self.side), *((each.target.name, each.side) for each in self.targets)]
        for at, tally in enumerate(memory.tallies):
            risk, paid = self.risks[tally.name], rewards[at - len(memory.tallies)]
            listing = isinstance(risk, CVaR) and tally.purpose == LISTING
            require(
                not isinstance(risk, Reach) and (listing or tally.purpose != LISTING),
                "the certificate's memory is for another goal",
            )
            sign = side_of(risk) if isinstance(risk, CVaR) else 1
            for side in {side for name, side in wanted if name == tally.name}:
                self._sound(tally, int(side * sign))
                suits = not isinstance(risk, CVaR) or risk.share == 1 or (side == sign) == listing
                require(suits and (side == sign or not listing), "a CVaR is bounded from the wrong side")
            if isinstance(risk, CVaR):
                paid *= sign / risk.share
                paid[:count] += sign * tally.charges[unfolded.origins[:, at]]
        rows = self._rows.copy()
        require(
            rows.shape == unfolded.rows.shape,
            "the certificate is not for the states and memories that can occur",
        )
        rows[1:, 0] = np.argsort(self.order).take(rows[1:, 0].astype(np.intp), mode="clip")
        stated, own = np.argsort(keys(rows)), np.argsort(keys(unfolded.rows))
        require(
            np.array_equal(rows[stated], unfolded.rows[own]),
            "the certificate is not for the states and memories that can occur",
        )
        covered = {option for branch in self.certificate.branches for option in branch.options.tolist()}
        require(covered == set(range(count)), "the certificate does not cover every threshold")
        return unfolded.model.changed(pairs=replace(unfolded.model.pairs, rewards=rewards)), stated[
            np.argsort(own)
        ]

    def _proves(self, branch: Branch, direction: dict[str, float], limit: float) -> bool:
        """Whether none of the branch's policies has weighted slacks and `direction` that pass `limit`."""
        (product, position), certificate = self._product, branch.certificate
        kept = product.pairs.state > 0
        kept[branch.options] = True
        product = product if kept.all() else product.changed(pairs=product.pairs.keep(kept))
        weights = np.array(
            [0.0 if branch.refuted else direction.get(name, 0.0) for name in product.objectives]
        )
        targets = [Requirement.of(each, product.objectives) for each in self.goal.targets]
        prices = self._weights_in(certificate)
        levels = [each.priced(price, weights) for each, price in zip(targets, prices, strict=True)]
        rounding = 10 * ROUNDING * sum(map(abs, levels))
        total = sum(levels) + (-rounding - 1e-300 if branch.refuted else limit + rounding)
        if branch.refuted and certificate.denominator is not None:
            weights, total = (
                bounded_denominator(certificate.denominator, product.objectives, targets, prices),
                0.0,
            )
        listed = (
            np.shape(each)[-1:] == position.shape
            for each in (certificate.values, certificate.ranks)
            if each is not None
        )
        require(all(listed), "the certificate is not for the states and memories that can occur")
        ranks = None if certificate.ranks is None else certificate.ranks[position]
        product = self._with_sought(product, weights, certificate)
        bound = DualBound(product, weights, total, self._named(product.objectives), True)
        stated = Certificate({}, certificate.values[..., position], ranks)
        if not self._sure:
            return bound.proved_by(stated, product.states)
        with suppress(InputError):
            if bound.proved_by(stated, product.states):
                return True
        # A chance of 0 or 1 rules pairs out, which no finite weight does if a paying loop lies beyond.
        self._ruling |= set(self._sure)
        confined = _keeping_to(product, list(self._sure.values()))
        return replace(bound, model=confined).proved_by(stated, product.states)

    def _with_sought(self, product: MDP, weights: Floats, certificate: Certificate) -> MDP:
        """Whatever z is, no CVaR of the upper tail passes the mean of `z + max(total - z, 0) / share`."""
        memory, pairs = self.certificate.memory, product.pairs
        for column, tally in enumerate(memory.tallies, 2 + len(memory.events)):
            if tally.purpose == LISTING and isinstance(risk := self.risks[tally.name], CVaR):
                row, rewards = product.objectives.index(tally.name), pairs.rewards.copy()
                weight = side_of(risk) * weights[row]
                z = certificate.weights.get(counted_in(tally.name), 0) * risk.share / weight if weight else 0
                excess = (self._rows[self._product[1], column] * tally.width + tally.charges[0] - z).clip(0)
                rewards[row] = side_of(risk) * pairs.expected((z + excess / risk.share) * product.terminal)
                fading = self.model.discount < 1 and not self.model.criterion.stages
                require(not (fading and memory.events), "a total has no end")
                pairs = replace(pairs, rewards=rewards)
        return product if pairs is product.pairs else product.changed(pairs=pairs)

    @cached_property
    def _sure(self) -> dict[TargetKey, Mask]:
        if self.model.criterion.kind != "total":
            return {}
        return self.certificate.memory.sure_endings(self._rows[self._product[1]], self.goal)

    def _check_infeasible(self) -> None:
        result, branches = self.result, self.certificate.branches
        proved = self._product and all(each.refuted and self._proves(each, {}, 0.0) for each in branches)
        require(proved, NOT_REFUTED)
        weighted = {key for each in branches for key, weight in each.certificate.weights.items() if weight}
        weighted -= set(map(counted_in, self.risks))
        below = (each.certificate.denominator for each in branches)
        weighted |= dividing_by(below, self.names, self.targets, result.conflict)
        self._check_conflict(weighted | self._ruling, self._sure)
        self._check_relaxed(*self._earned)

    def _check_best(self, objective: str) -> None:
        """On a grid, the policy may be as far from the best as its gap says."""
        gap = self.result.gap
        rounded = any(each.lean or each.cap < np.inf for each in self.certificate.memory.tallies)
        require(
            rounded or (gap is not None and gap <= self.tol), "the stated gap is not within the tolerance"
        )
        if gap is None:
            return
        above, below = parts_of(objective, self.names)
        values, collected = self._earned[int(self.side < 0)], self._earned[2]
        column = self.names.index(above)
        limit = self.side * values[column] + (gap + self.tol) * float(
            size_of(values[column], collected[column])
        )
        direction = {above: float(self.side)}
        if below is not None:
            require((per := values[self.names.index(below)]) > 0, "the objective divides by 0")
            direction[below] = direction.get(below, 0) - self.side * values[column] / per
            limit -= self.side * values[column]
        proved = self._product and all(
            self._proves(each, direction, limit) for each in self.certificate.branches
        )
        require(gap >= 0 and proved, "the certificate does not prove the objective best")
        if not rounded:  # The first branch has the policy's own thresholds.
            weights = self._weights_in(self.certificate.branches[0].certificate)
            self._check_prices(weights, self._earned[0], collected, 1.0 if below is None else float(per))


def _keeping_to(model: MDP, endings: list[Mask]) -> MDP:
    """Without the pairs after which a run cannot be sure to be left in each of `endings`."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    pairs, size = model.pairs, len(model.states)
    pair, kept = owners(pairs.first_outcome), np.ones(len(pairs.action), np.bool_)
    while True:
        used, hopeful = kept[pair], np.bincount(pairs.state, kept, size) > 0
        edges = pairs.successor[used], pairs.state[pair[used]]
        back = csr_array((np.ones(used.sum()), edges), shape=(size, size))
        for ending in endings:
            ends = np.flatnonzero(ending & hopeful)
            hopeful &= len(ends) > 0 and np.isfinite(dijkstra(back, indices=ends, min_only=True))
        safe = kept & hopeful[pairs.state]
        safe[pair[~hopeful[pairs.successor]]] = False
        if np.array_equal(safe, kept):
            return model.changed(pairs=pairs.keep(kept | ~hopeful[pairs.state]))
        kept = safe


def _absorbed(origin: np.ndarray, reached: np.ndarray, chance: Floats, size: int) -> Floats:
    """(size,) the expected visits from state 0."""
    from scipy.sparse import csr_array, eye_array
    from scipy.sparse.linalg import spsolve

    moves = csr_array((chance, (reached, origin)), shape=(size, size))
    return spsolve((eye_array(size) - moves).tocsc(), np.eye(1, size)[0], permc_spec="NATURAL")
