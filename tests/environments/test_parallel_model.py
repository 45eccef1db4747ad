import numpy as np
import pytest

import saddlepoint as sd

checkers = pytest.importorskip("pettingzoo.test")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["soccer", "grid-game-2", "nosde", "van-der-wal"])
def test_games_pass_pettingzoos_checker(name):
    checkers.parallel_api_test(sd.to_pettingzoo(sd.example(name)), num_cycles=100)


def test_a_seed_repeats_an_episode():
    game = sd.example("soccer", rows=2, columns=4)
    checkers.parallel_seed_test(lambda: sd.to_pettingzoo(game))


def test_play_follows_the_games_probabilities_and_rewards():
    env, ended = sd.to_pettingzoo(sd.example("van-der-wal"), max_cycles=1), []
    for seed in range(900):
        env.reset(seed=seed)
        _, rewards, terminated, truncated, _ = env.step({"player_0": 0, "player_1": 1})
        assert rewards == {"player_0": 6, "player_1": -6}
        assert terminated["player_0"] != truncated["player_0"]
        ended.append(terminated["player_0"])
    assert np.mean(ended) == pytest.approx(2 / 3, abs=0.05)


def test_an_action_that_is_not_on_offer_and_a_step_before_reset_are_refused():
    env = sd.to_pettingzoo(sd.example("nosde"))
    with pytest.raises(sd.InputError, match="call reset"):
        env.step({"player_0": 0, "player_1": 0})
    assert env.reset()[1]["player_1"]["action_mask"].tolist() == [1, 0]
    with pytest.raises(sd.InputError, match="player_1 played 1"):
        env.step({"player_0": 0, "player_1": 1})
