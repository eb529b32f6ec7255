"""Spread tasks over joblib's workers, and bring their warnings back."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils import gen_even_slices
from tqdm import tqdm

from .threads import limit_threads

Advance = Callable[[float], object]


class Workers:
    """Runs tasks with shared limits on threads, and one progress bar."""

    def __init__(self, n_jobs: int | None = 1, bar: tqdm | None = None) -> None:
        self.n_jobs, self._bar = n_jobs, bar
        self._n_workers = effective_n_jobs(n_jobs)
        share = max(1, cpu_count() // self._n_workers)
        self.thread_share = None if self._n_workers == 1 else share

    def fit(
        self,
        task: Callable[..., list],
        items: Sequence,
        group_size: int = 1,
        threads: int | None = None,
        prefer: str | None = None,
    ) -> list:
        """Call ``task(group, advance)`` on groups of items, and join the results.

        ``advance`` takes the work done since its last call, in members.
        ``threads`` is a task's limit; by default the workers share the cores.
        ``prefer`` is joblib's hint, which a backend chosen by the user overrides.
        """
        if not items:
            return []
        if self._bar is not None:
            self._bar.total += len(items)
        rounds = -(-len(items) // (group_size * self._n_workers))
        n_groups = min(len(items), rounds * self._n_workers)
        groups = [items[part] for part in gen_even_slices(len(items), n_groups)]
        threads = threads or self.thread_share
        if self._n_workers == 1:
            with limit_threads(threads) if threads else nullcontext():
                return [done for group in groups for done in task(group, self._advance)]
        results, quiet_task = [], partial(task, advance=Workers()._advance)
        dispatch = partial(_dispatch, self.n_jobs, prefer)
        for done in _map(dispatch, quiet_task, groups, threads or 1):
            results += done
            self._advance(len(done))
        return results

    def _advance(self, members: float) -> None:
        if self._bar is not None:
            self._bar.update(min(members, self._bar.total - self._bar.n))


def map_in_threads(function: Callable, items: Sequence, n_jobs: int | None) -> Iterator:
    """Yield ``function(item)`` in order, without starting or feeding a process."""
    wanted = 1 if n_jobs is None else min(effective_n_jobs(n_jobs), len(items))
    if wanted == 1 or (n_threads := min(wanted, cpu_count())) == 1:
        return map(function, items)
    parallel = Parallel(n_threads, backend="threading", return_as="generator")
    return _map(parallel, function, items, cpu_count() // n_threads)


@contextmanager
def start_workers(n_jobs: int | None, verbose: int) -> Iterator[Workers]:
    layout = "{l_bar}{bar}| {n:.1f}/{total_fmt} members [{elapsed}<{remaining}]"
    bar = tqdm(total=0, desc="Fitting", bar_format=layout) if verbose else nullcontext()
    with bar as progress:
        yield Workers(n_jobs, progress)


def _dispatch(n_jobs: int | None, prefer: str | None, calls: list) -> Iterator:
    backend, _ = get_active_backend()
    if type(backend).__name__ != "DaskDistributedBackend":
        stream = "generator" if backend.supports_return_generator else "list"
        yield from Parallel(n_jobs, return_as=stream, prefer=prefer)(calls)
        return
    # joblib would wait forever for a task that keeps killing dask's workers.
    futures = [backend.client.submit(call, pure=False) for call, _, _ in calls]
    with backend.retrieval_context():
        yield from (future.result() for future in futures)


def _map(
    dispatch: Callable, function: Callable, items: Sequence, threads: int
) -> Iterator:
    run = partial(_in_worker, function, threads, get_config(), os.getpid())
    calls = [delayed(partial(run, item))() for item in items]
    with limit_threads(threads):  # Held here too, to outlast all the threads' limits.
        for result, caught in dispatch(calls):
            for warning in caught:
                warnings.warn_explicit(*warning)
            yield result


def _in_worker(
    function: Callable, threads: int, config: dict, client_process: int, item: object
) -> tuple[Any, list]:
    """Another process sends its warnings back, to meet the user's filters."""
    recorder: Any = nullcontext([])
    if os.getpid() != client_process:
        recorder = warnings.catch_warnings(record=True, action="default")
    with (
        recorder as caught,
        config_context(**config),
        limit_threads(threads, openmp=True),
    ):
        result = function(item)
    return result, [(w.message, w.category, w.filename, w.lineno) for w in caught]
