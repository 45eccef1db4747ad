"""A `MarkovGame` as a PettingZoo parallel environment."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from saddlepoint.problems.errors import InputError, quoted, whole_number
from saddlepoint.problems.markov_game import MarkovGame
from saddlepoint.runtime.extras import install_hint

try:
    import pettingzoo
except ModuleNotFoundError:
    raise ModuleNotFoundError(f"This needs PettingZoo. {install_hint('pettingzoo')}") from None

ByAgent = dict[str, Any]


def to_pettingzoo(game: MarkovGame, max_cycles: int | None = None) -> "GameEnvironment":
    """`game` as a parallel environment, whose episodes are cut off after `max_cycles` steps if that is given.

    Both agents observe the state's position in `game.states`, and send positions in `game.actions`. Those
    on offer are in `info["action_mask"]`. Without a start, play begins in any state that has not ended.
    """
    if not isinstance(game, MarkovGame):
        raise InputError(f"to_pettingzoo takes a MarkovGame, not a {type(game).__name__}.")
    game.require_payoffs("to_pettingzoo")
    game.require_discount("to_pettingzoo")
    return GameEnvironment(game, None if max_cycles is None else whole_number(max_cycles, "max_cycles"))


class GameEnvironment(pettingzoo.ParallelEnv):
    metadata: ClassVar = {"name": "saddlepoint_markov_game", "render_modes": []}
    render_mode = None

    def __init__(self, game: MarkovGame, max_cycles: int | None) -> None:
        self.game, self.discount, self.max_cycles = game, game.discount, max_cycles
        self.possible_agents = ["player_0", "player_1"]
        self.agents: list[str] = []
        self.observation_spaces = {agent: spaces.Discrete(len(game.states)) for agent in self.possible_agents}
        self.action_spaces = {
            agent: spaces.Discrete(len(actions))
            for agent, actions in zip(self.possible_agents, game.actions, strict=True)
        }
        self._masks = [each.table(np.ones(len(each.action))).astype(np.int8) for each in game.choices]
        self._starts = np.cumsum(np.where(game.terminal, 0.0, 1.0 if game.start is None else game.start))
        if self._starts[-1] == 0:
            raise InputError("This game starts only in terminal states, so there is nothing to play.")
        self._rng, self._state, self._cycles = np.random.default_rng(), 0, 0

    def observation_space(self, agent: str) -> spaces.Discrete:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._state = int(self._starts.searchsorted((1 - self._rng.random()) * self._starts[-1]))
        self.agents, self._cycles = list(self.possible_agents), 0
        return self._for_both(np.int64(self._state)), self._infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise InputError("The episode is over, or has not begun: call reset.")
        pairs, (row, _), (column, width) = self.game.pairs, self._place(0, actions), self._place(1, actions)
        pair = pairs.first_pair[self._state] + row * width + column
        first, last = pairs.first_outcome[pair : pair + 2]
        outcome = first + pairs.probability[first : last - 1].cumsum().searchsorted(
            self._rng.random(), "right"
        )
        paid = pairs.paid_on(pair, outcome)
        self._state, self._cycles = int(pairs.successor[outcome]), self._cycles + 1
        ended = bool(pairs.terminal[self._state])
        cut = not ended and self.max_cycles is not None and self._cycles >= self.max_cycles
        if ended or cut:
            self.agents = []
        rewards = dict(zip(self.possible_agents, paid.tolist(), strict=True))
        observations = self._for_both(np.int64(self._state))
        return observations, rewards, self._for_both(ended), self._for_both(cut), self._infos()

    def _place(self, player: int, actions: ByAgent) -> tuple[int, int]:
        """Where an agent's action stands among those on offer, and how many there are."""
        choices, agent = self.game.choices[player], self.possible_agents[player]
        offered = choices.action[choices.first[self._state] : choices.first[self._state + 1]].tolist()
        if (action := actions.get(agent)) not in offered:
            raise InputError(
                f"{agent} played {quoted(action)}, but state {quoted(self.game.states[self._state])} offers "
                f'it only {quoted(offered)}. See info["action_mask"].'
            )
        return offered.index(action), len(offered)

    def _for_both(self, value: Any) -> ByAgent:
        return dict.fromkeys(self.possible_agents, value)

    def _infos(self) -> ByAgent:
        masks = zip(self.possible_agents, self._masks, strict=True)
        return {agent: {"action_mask": mask[self._state].copy()} for agent, mask in masks}
