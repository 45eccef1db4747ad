"""Every verb takes a policy in each form that `evaluate` does."""

import pytest

import saddlepoint as sd

TABLE = {"start": "begin", "later": "second"}


@pytest.fixture(params=["function", "file", "result file"])
def policy(request, tmp_path):
    if request.param == "function":
        return TABLE.get
    result = sd.solve(sd.example("head-start"), maximize="second")
    path = tmp_path / ("policy.csv" if request.param == "file" else "result.json")
    sd.save(result.policy if request.param == "file" else result, path)
    return path


def test_a_function_or_a_file_is_the_same_policy_as_its_table(policy):
    model = sd.example("head-start")
    assert sd.evaluate(model, policy) == sd.evaluate(model, TABLE)
    assert sd.spread(model, policy, episodes=5).outcomes["second"] == pytest.approx([1] * 5)
    assert sd.explain(model, policy).frequencies == pytest.approx([0.5, 0.5])
    assert sd.influence(model, policy).visits == pytest.approx([1, 1])
