"""Other solvers of known models, each from the same arrays to its answer."""

import contextlib
import multiprocessing

import numpy as np
from scipy import sparse

from benchmarks.families import Arrays, garnet
from benchmarks.measure import timed


def quantecon_values(arrays: Arrays, epsilon: float, sweeps: int) -> np.ndarray:
    from quantecon.markov import DiscreteDP

    problem = DiscreteDP(
        arrays.rewards[0], arrays.transitions, arrays.discount, arrays.states, arrays.actions
    )
    return problem.solve("mpi", epsilon=epsilon, max_iter=10**6, k=sweeps).v


def highs_optimum(arrays: Arrays, goal: dict) -> float:
    (solver := highs_program(arrays, goal, arrays.start)).run()
    return -solver.getInfo().objective_function_value


def highs_program(arrays: Arrays, goal: dict, start: np.ndarray):
    """The occupancy LP, to be run by interior point, without crossover."""
    import highspy

    n_pairs, n_states = arrays.transitions.shape
    leaving = sparse.csr_matrix((np.ones(n_pairs), (np.arange(n_pairs), arrays.states)), (n_pairs, n_states))
    matrix = sparse.hstack([leaving - arrays.discount * arrays.transitions, arrays.rewards[1:].T]).tocsr()
    targets = np.array(list(goal["at_least"].values()))
    program = highspy.HighsLp()
    program.num_col_, program.num_row_ = matrix.shape
    program.col_cost_ = -arrays.rewards[0]
    program.col_lower_, program.col_upper_ = np.zeros(n_pairs), np.full(n_pairs, np.inf)
    program.row_lower_ = np.append(start, targets)
    program.row_upper_ = np.append(start, np.full(len(targets), np.inf))
    program.a_matrix_.start_, program.a_matrix_.index_ = matrix.indptr, matrix.indices
    program.a_matrix_.value_ = matrix.data
    solver = highspy.Highs()
    options = {
        "output_flag": False,
        "solver": "ipm",
        "run_crossover": "off",
        "ipm_optimality_tolerance": 1e-6,
    }
    for option, value in options.items():
        solver.setOptionValue(option, value)
    solver.passModel(program)
    return solver


def storm_model(arrays: Arrays):
    """Storm takes no discount here, so what it removes goes to a sink. A last state draws the start."""
    import stormpy

    n_pairs, n_states = arrays.transitions.shape
    blocks = [
        [arrays.discount * arrays.transitions, np.full((n_pairs, 1), 1 - arrays.discount)],
        [None, np.ones((1, 1))],
        [arrays.start[None], None],
    ]
    matrix = sparse.bmat(
        [[block if block is None else sparse.coo_matrix(block) for block in row] for row in blocks]
    )
    matrix = matrix.tocsr().tocoo()
    groups = [*np.searchsorted(arrays.states, np.arange(n_states)).tolist(), n_pairs, n_pairs + 1]
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        n_pairs + 2, n_states + 2, matrix.nnz, True, True, n_states + 2
    )
    builder.add_next_values(matrix.row.tolist(), matrix.col.tolist(), matrix.data.tolist(), groups)
    labels = stormpy.models.StateLabeling(n_states + 2)
    labels.add_label("init")
    labels.add_label_to_state("init", n_states + 1)
    rewards = {
        f"r{j}": stormpy.models.SparseRewardModel[float](
            optional_state_action_reward_vector=[*row.tolist(), 0, 0]
        )
        for j, row in enumerate(arrays.rewards)
    }
    return stormpy.models.SparseMdp[float](
        stormpy.models.SparseModelComponents[float](builder.build(), labels, rewards)
    )


def storm_optimum(arrays: Arrays, goal: dict) -> float:
    """At Storm's default precision of 1e-4."""
    import stormpy

    model = storm_model(arrays)
    limits = [f'R{{"{name}"}}>={number:.12f} [C]' for name, number in goal["at_least"].items()]
    query = stormpy.parse_properties(f'multi(R{{"r0"}}max=? [C], {", ".join(limits)})')[0]
    return float(
        stormpy.model_checking(model, query, only_initial_states=True).get_value(model.initial_states[0])
    )


def _timed(peer, arrays: Arrays, goal: dict) -> tuple[float, float]:
    return timed(lambda: peer(arrays, goal))


def best_target_peer(arrays: Arrays, goal: dict, patience: float) -> tuple[str, float, float | None]:
    """The name, time and optimum of the faster of Storm and HiGHS, or `patience` if both take longer."""
    best = ("Storm and HiGHS, both stopped at", patience, None)
    for name, peer in (("HiGHS", highs_optimum), ("Storm", storm_optimum)):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(_timed, (peer, garnet(5, 2), {"at_least": {"r1": 0}}))  # Importing is not timed.
            with contextlib.suppress(multiprocessing.TimeoutError):
                took, optimum = pool.apply_async(_timed, (peer, arrays, goal)).get(best[1])
                best = (name, took, optimum)
    return best
