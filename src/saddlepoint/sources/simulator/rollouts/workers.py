"""Runs seeded batches here, on joblib processes or on a Dask cluster, with the same answers in order."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from typing import TYPE_CHECKING, Any, Self, TypeVar

from saddlepoint.problems.errors import InputError, finite_number, quoted
from saddlepoint.runtime.extras import install_hint
from saddlepoint.sources.simulator.rollouts.replays import ReplayCheck, UnseededDraws

if TYPE_CHECKING:
    from saddlepoint.sources.simulator.rollouts.serialisation import Serialised

Shared = TypeVar("Shared")
Batch = TypeVar("Batch")
Answer = TypeVar("Answer")

MOST_JOBS = 1024
CONNECTION_SECONDS = 5
_ATTEMPTS = 4  # at one batch, before its workers' deaths are put down to the batch

_KEEPS_DYING = (
    "Workers died again and again on the same episodes. The simulator may crash or run out of memory: "
    "run with one worker and the same seed to see why."
)


class Workers:
    """`n_jobs` processes (-1 for one a core), or the Dask cluster of `scheduler`, an address or a client.

    Use it in a `with` block, which closes a connection made here.
    """

    def __init__(self, n_jobs: int = 1, scheduler: Any = None) -> None:
        jobs = finite_number(n_jobs, "n_jobs")
        if jobs != int(jobs) or not 0 < abs(jobs) <= MOST_JOBS:
            raise InputError(f"n_jobs must be from 1 to {MOST_JOBS:,}, or -1 for every core, not {n_jobs}.")
        if jobs != 1 and scheduler is not None:
            raise InputError("Give n_jobs or a scheduler, not both: a cluster uses all its workers.")
        self._jobs = int(jobs)
        self._client = None if scheduler is None else _connect(scheduler)
        self._owns_client = self._client is not scheduler
        self._sent: tuple[Any, Any] | None = None
        self._replays = ReplayCheck()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._sent = None
        if self._client is not None and self._owns_client:
            self._client.close()

    def map(
        self, function: Callable[[Shared, Batch], Answer], shared: Shared, batches: Iterable[Batch]
    ) -> Iterator[Answer]:
        """`function(shared, batch)` for each batch, in order.

        An answer must depend on those two arguments alone, so a batch carries its seed. Then a batch whose
        worker is lost is simply run again, and neither speed nor failure decides which episodes count.
        `shared` is copied when first seen, and a worker keeps its copy from batch to batch.
        """
        if self._client is not None:
            return self._checked(self._on_cluster(self._client, function, self._send(shared), list(batches)))
        if self._jobs != 1:
            return self._checked(self._on_processes(function, self._send(shared), list(batches)))
        return (function(shared, batch) for batch in batches)

    def check_portable(self, function: Any) -> None:
        """Refuse a user's policy that batches could not carry to other processes."""
        if self._client is None and self._jobs == 1:
            return
        import cloudpickle

        try:
            cloudpickle.dumps(function)
        except Exception as error:
            raise InputError(
                f"The policy cannot be sent to workers: {error}. "
                "Let it hold only what it needs to act, or keep to one worker."
            ) from error

    def _checked(self, answers: Iterator[tuple[Answer, UnseededDraws | None]]) -> Iterator[Answer]:
        for answer, draws in answers:
            self._replays.add(draws)
            yield answer

    def _send(self, shared: Any) -> Any:
        from saddlepoint.sources.simulator.rollouts.serialisation import Serialised

        if self._sent is None or self._sent[0] is not shared:
            serialised = Serialised(shared)
            if self._client is not None:
                # Unlike scattered data, the result of a task comes back after its worker is lost.
                serialised = self._client.submit(_hold, serialised, pure=False)
            self._sent = shared, serialised
        return self._sent[1]

    def _on_processes(
        self, function: Callable[..., Any], serialised: "Serialised", batches: list[Any]
    ) -> Iterator[Any]:
        from joblib import Parallel, delayed

        done, deaths = 0, 0
        while done < len(batches):
            pool = Parallel(self._jobs, backend="loky", return_as="generator", batch_size=1)
            try:
                for answer in pool(delayed(_run)(function, serialised, batch) for batch in batches[done:]):
                    done, deaths = done + 1, 0
                    yield answer
            except BrokenProcessPool as error:
                if (deaths := deaths + 1) == _ATTEMPTS:
                    raise InputError(_KEEPS_DYING) from error

    @staticmethod
    def _on_cluster(
        client: Any, function: Callable[..., Any], serialised: Any, batches: list[Any]
    ) -> Iterator[Any]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        # Popped as they are read, which frees each answer on the cluster.
        waiting = [client.submit(_run, function, serialised, batch, pure=False) for batch in batches][::-1]
        try:
            while waiting:
                yield waiting.pop().result()
        except KilledWorker as error:
            raise InputError(_KEEPS_DYING) from error
        except FutureCancelledError as error:
            raise InputError("The Dask scheduler was lost or cancelled the run. Start it again.") from error
        finally:
            waiting.clear()


def _hold(serialised: "Serialised") -> "Serialised":
    return serialised


def _run(
    function: Callable[[Any, Batch], Answer], serialised: "Serialised", batch: Batch
) -> tuple[Answer, UnseededDraws | None]:
    return function(serialised.open(), batch), serialised.draws()


def _connect(scheduler: Any) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(f"A scheduler needs Dask. {install_hint('dask')}") from None
    if isinstance(scheduler, Client):
        client = scheduler
    elif isinstance(scheduler, str) and scheduler.strip():
        try:
            client = Client(scheduler, timeout=CONNECTION_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {quoted(scheduler)}. Start one with `dask scheduler`, "
                "and give the address that it prints, such as tcp://127.0.0.1:8786."
            ) from error
    else:
        raise InputError(f"scheduler must be an address or a Dask client, not {scheduler!r}.")
    if client.status != "running":
        raise InputError("The Dask client is closed. Connect again, or give the scheduler's address.")
    if not client.nthreads():  # An adaptive cluster starts workers only once there is work.
        logging.getLogger("saddlepoint").warning("saddlepoint: waiting for the cluster's first worker ...")
    return client
