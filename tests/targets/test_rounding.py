import numpy as np
import pytest

import saddlepoint as sd
from benchmarks import families
from saddlepoint.planning.evaluation import totals
from saddlepoint.planning.oracles import oracle_for
from saddlepoint.policies.strategy import Strategy
from saddlepoint.problems.goal import LinearGoal
from saddlepoint.targets.realisation.rounding import rounded


@pytest.mark.parametrize("criterion", [{"discount": 0.95}, {"horizon": 4}, {"average": True}])
def test_a_strategy_that_randomises_everywhere_is_rounded_without_loss(criterion):
    arrays = families.garnet(2000, 3, actions=2)
    rewards = dict(zip("abc", arrays.rewards, strict=True))
    model = sd.MDP.from_pairs(
        arrays.states, arrays.actions, arrays.transitions, rewards, start=arrays.start, **criterion
    )
    planner, steps = oracle_for(model), criterion.get("horizon", 1)
    planner.resume(np.tile(model.pairs.first_pair[:-1], steps))
    pair = np.tile(np.arange(4000, dtype=np.int32), steps)
    even = Strategy(np.arange(0, len(pair) + 1, 2, dtype=np.int32), pair, np.full(len(pair), 0.5))
    before = totals(model, even)
    goal = LinearGoal(np.eye(3)[0], np.eye(3)[1:], before[1:], before[1:], 1.0)
    pure = rounded(planner, goal, even, before, 1e-7)
    assert len(pure.randomised) <= 6
    assert np.all(totals(model, pure) >= before * (1 - 1e-7))
