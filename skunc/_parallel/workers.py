"""Spread tasks over joblib's workers, and bring their warnings back."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import ParallelBackendBase, get_active_backend
from sklearn.utils import gen_even_slices
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from .threads import limit_threads, screen_warnings, uncaught_interrupts

Advance = Callable[[float], object]

# Figures such as a duality gap differ from member to member. Quoted names do not.
_FIGURE = re.compile(r"(?<![\w'\"])\d+(\.\d+|e[-+]\d+)+")


class Workers:
    """Runs tasks with shared limits on threads, and one progress bar."""

    def __init__(self, n_jobs: int | None = 1, bar: tqdm | None = None) -> None:
        self.n_jobs, self._bar = n_jobs, bar
        self._n_workers = effective_n_jobs(n_jobs)
        self.thread_share = (
            None if self._n_workers == 1 else max(1, cpu_count() // self._n_workers)
        )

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
        results, (backend, _) = [], get_active_backend()
        streams = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(self.n_jobs, return_as=streams, prefer=prefer)
        quiet_task = partial(task, advance=Workers()._advance)
        with _lost_tasks_reported(backend):
            for done in _map(parallel, quiet_task, groups, threads or 1):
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
def training_session(n_jobs: int | None, verbose: int) -> Iterator[Workers]:
    """Provide workers whose warnings come once, and whom Ctrl-C really stops."""
    shown: dict[tuple, warnings.WarningMessage] = {}

    def is_new(warning: warnings.WarningMessage) -> bool:
        text = _FIGURE.sub("", str(warning.message))
        return shown.setdefault((warning.category, text), warning) is warning

    layout = "{l_bar}{bar}| {n:.1f}/{total_fmt} members [{elapsed}<{remaining}]"
    bar = tqdm(total=0, desc="Fitting", bar_format=layout) if verbose else nullcontext()
    with screen_warnings(is_new), uncaught_interrupts(), bar as progress:
        yield Workers(n_jobs, progress)


def _map(
    parallel: Parallel, function: Callable, items: Sequence, threads: int
) -> Iterator:
    # Held here too, so that they outlast those of all the threads.
    with screen_warnings(lambda warning: True), limit_threads(threads):
        for result, caught in parallel(
            delayed(_in_worker)(function, item, threads) for item in items
        ):
            for warning in caught:
                warnings.warn_explicit(*warning)
            yield result


def _in_worker(function: Callable, item: object, threads: int) -> tuple[Any, list]:
    caught: list[warnings.WarningMessage] = []
    with screen_warnings(caught.append), limit_threads(threads, openmp=True):
        result = function(item)
    return result, [(w.message, w.category, w.filename, w.lineno) for w in caught]


@contextmanager
def _lost_tasks_reported(backend: ParallelBackendBase) -> Iterator[None]:
    """Raise when dask gives up on a task that keeps killing its workers.

    joblib's dask backend drops that error, and would wait for the task forever.
    """
    if type(backend).__name__ != "DaskDistributedBackend":
        yield
        return

    def submit_and_watch(task: Callable, callback: Callable) -> Future:
        future = type(backend).submit(backend, task, callback)
        future.add_done_callback(lambda f: f.exception() and callback(f.exception()))
        return future

    backend.submit = submit_and_watch
    try:
        yield
    finally:
        vars(backend).pop("submit", None)
