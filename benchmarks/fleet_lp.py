"""Seeded fleets, and their occupancy linear program, written without the package's solver."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import saddlepoint as sd

UNTIL_THE_END = {"discount": 1}  # each unit's last state is terminal
CRITERIA = [
    {"horizon": 6},
    {"horizon": 9, "discount": 0.9},
    {"discount": 0.9},
    {"average": True},
    UNTIL_THE_END,
]


def random_units(rng, kinds, criterion):
    """Each is its transitions, rewards, start and count. Action 0 spends nothing."""
    units = []
    for _ in range(kinds):
        states, actions = rng.integers(2, 6), rng.integers(2, 4)
        transitions = rng.dirichlet(np.full(states, 0.4), (states, actions)) + 1e-3 * ("average" in criterion)
        rewards = {
            "gain": rng.normal(size=(states, actions)) + np.arange(actions),
            "spend": rng.integers(1, 4, (states, 1)) * np.arange(actions),
            "wear": rng.random((states, actions)),
        }
        if criterion == UNTIL_THE_END:
            transitions[..., -1] += 0.2
            transitions[-1, :, :-1] = 0
            rewards = {
                name: paid * (np.arange(states) < states - 1)[:, None] for name, paid in rewards.items()
            }
        transitions /= transitions.sum(axis=2, keepdims=True)
        units.append((transitions, rewards, rng.dirichlet(np.ones(states)), int(rng.choice([1, 1, 3, 40]))))
    return units


def _model(transitions, rewards, start, criterion, **options):
    terminal = [len(start) - 1] if criterion == UNTIL_THE_END else None
    return sd.MDP(transitions, rewards, start=start, terminal=terminal, layout="SAS", **criterion, **options)


def fleet_of(units, criterion):
    return sd.Fleet([(_model(*arrays, criterion), count) for *arrays, count in units])


def units_of(fleet):
    """The same arrays, from a fleet whose states offer every action."""
    return [
        (
            model.pairs.transitions.toarray().reshape(len(model.states), len(model.actions), -1),
            dict(zip(model.objectives, model.pairs.rewards, strict=True)),
            model.start,
            count,
        )
        for model, count in zip(fleet.models, fleet.units.counts, strict=True)
    ]


def program(units, criterion, weights, limits, by_step):
    """`linprog`'s arguments for the most of `weights`, with totals and each step's amounts within limits."""
    steps, discount = criterion.get("horizon"), criterion.get("discount", 1.0)
    blocks, sides = [], []
    for transitions, _, start, _ in units:
        states, actions, _ = transitions.shape
        out = sparse.kron(sparse.eye(states), np.ones((1, actions)))
        into = sparse.csr_array(transitions.reshape(-1, states).T)
        if steps:
            blocks.append(sparse.kron(sparse.eye(steps), out) - sparse.kron(sparse.eye(steps, k=-1), into))
            sides.append(np.pad(start, (0, (steps - 1) * states)))
        elif criterion.get("average"):
            blocks.append(sparse.vstack([out - into, np.ones((1, states * actions))]))
            sides.append(np.append(0 * start, 1))
        elif criterion == UNTIL_THE_END:
            blocks.append(sparse.csr_array(out - into)[:-1])
            sides.append(start[:-1])
        else:
            blocks.append(out - discount * into)
            sides.append(start)

    def row(name, over):
        return np.concatenate([count * np.kron(over, np.ravel(paid[name])) for _, paid, _, count in units])

    fading = discount ** np.arange(steps or 1)
    rows = [(row(name, fading), limit) for name, limit in limits.items()]
    for name, own in by_step.items():
        rows += [
            (row(name, np.eye(steps)[step]), limit) for step, limit in enumerate(own) if limit is not None
        ]
    costs = -sum(weight * row(name, fading) for name, weight in weights.items())
    matrix, bounds = zip(*rows, strict=True)
    return costs, sparse.csr_array(np.array(matrix)), bounds, sparse.block_diag(blocks), np.concatenate(sides)


def best(*problem):
    """The optimum of a `program`, or None."""
    found = linprog(*program(*problem))
    assert found.status in (0, 2), found.message
    return None if found.status else -found.fun


def agreement(seed):
    """A fleet, its result, and the linear program's optimum."""
    rng = np.random.default_rng(seed)
    criterion = dict(CRITERIA[seed % len(CRITERIA)])
    if criterion.get("horizon") and seed % 3 == 0:
        criterion["horizon"] *= 5
    units = random_units(rng, rng.integers(1, 6), criterion)
    fleet, steps = fleet_of(units, criterion), criterion.get("horizon")
    length = {"average": 1, "total": 1.3}.get(fleet.criterion.kind) or float(fleet.criterion.remaining(0))
    limits, by_step = {"wear": len(fleet) * length * rng.uniform(0.3, 0.6)}, {}
    if steps:
        numbers = len(fleet) * rng.uniform(0.3, 1.5, steps) * (rng.random(steps) > 0.1 * (seed % 4 == 0))
        by_step["spend"] = [number if rng.random() < 0.8 else None for number in numbers]
    else:
        limits["spend"] = len(fleet) * length * rng.uniform(0.3, 1.5)
    targets = limits | {f"{name} each step": own for name, own in by_step.items()}
    return (
        fleet,
        sd.solve(fleet, maximize="gain", at_most=targets),
        best(units, criterion, {"gain": 1}, limits, by_step),
    )


def joint_model(units, criterion, capacity):
    """The exact model of one unit of each kind, whose joint actions spend no more than `capacity`."""
    transitions, rewards, start, _ = units[0]
    for own, paid, begins, _ in units[1:]:
        ones = np.ones(transitions.shape[:2]), np.ones(own.shape[:2])
        rewards = {name: np.kron(rewards[name], ones[1]) + np.kron(ones[0], paid[name]) for name in rewards}
        transitions, start = np.kron(transitions, own), np.kron(start, begins)
    return _model(transitions, rewards, start, criterion, available=rewards["spend"] <= capacity)
