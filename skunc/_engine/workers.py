"""Spread groups of members over joblib's workers."""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils import gen_even_slices
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Advance = Callable[[float], Any]
GroupTask = Callable[[Sequence[Any], Advance], list[Any]]


class Workers:
    """Runs training tasks with shared limits on threads and one progress bar."""

    def __init__(self, n_jobs: int | None = 1, bar: tqdm | None = None) -> None:
        self._n_jobs = n_jobs
        self._bar = bar
        self._n_workers = effective_n_jobs(n_jobs)

    def fit(
        self,
        task: GroupTask,
        items: Sequence[Any],
        group_size: int = 1,
        threads: int | None = None,
        prefer: str | None = None,
    ) -> list[Any]:
        """Call ``task(group, advance)`` on groups of items, and join the results.

        ``advance`` takes the work done since its last call, in members.
        ``threads`` is a task's limit; by default the workers share the cores.
        ``prefer`` is joblib's hint, which a backend chosen by the user overrides.
        """
        if not items:
            return []
        rounds = -(-len(items) // (group_size * self._n_workers))
        n_groups = min(len(items), rounds * self._n_workers)
        groups = [items[part] for part in gen_even_slices(len(items), n_groups)]
        threads = threads or self.thread_share
        results = []
        with limit_threads(threads):
            if self._n_workers == 1:
                for group in groups:
                    results += task(group, self._advance)
                return results
            calls = (delayed(_run_in_worker)(task, group, threads) for group in groups)
            parallel = Parallel(self._n_jobs, return_as="generator", prefer=prefer)
            with _lost_tasks_reported():
                for done, caught in parallel(calls):
                    results += done
                    self._advance(len(done))
                    _warn_again(caught)
        return results

    def expect(self, n_members: int) -> None:
        """Lengthen the progress bar."""
        if self._bar is not None:
            self._bar.total += n_members

    def _advance(self, members: float) -> None:
        if self._bar is not None:
            self._bar.update(min(members, self._bar.total - self._bar.n))

    @property
    def thread_share(self) -> int | None:
        """The cores for each worker, or None if there is only one."""
        return None if self._n_workers == 1 else max(1, cpu_count() // self._n_workers)


@contextmanager
def training_session(n_jobs: int | None, verbose: int) -> Iterator[Workers]:
    """Provide workers whose warnings come once, and whom Ctrl-C really stops."""
    layout = "{l_bar}{bar}| {n:.1f}/{total_fmt} members [{elapsed}<{remaining}]"
    with (
        _each_warning_once(),
        _uncaught_interrupts(),
        tqdm(total=0, desc="Fitting", bar_format=layout)
        if verbose
        else nullcontext() as bar,
    ):
        yield Workers(n_jobs, bar)


def _run_in_worker(
    task: GroupTask, group: Sequence[Any], threads: int | None
) -> tuple[list[Any], list[tuple]]:
    with warnings.catch_warnings(record=True) as caught, limit_threads(threads):
        return task(group, lambda members: None), _distinct(caught)


@contextmanager
def _lost_tasks_reported() -> Iterator[None]:
    """Raise when dask gives up on a task that keeps killing its workers.

    joblib's dask backend drops that error, and would wait for the task forever.
    """
    backend, _ = get_active_backend()
    if type(backend).__name__ != "DaskDistributedBackend":
        yield
        return
    submit = backend.submit

    def submit_and_watch(task: Any, callback: Callable[[Any], None]) -> Future:
        def report(future: Future) -> None:
            if error := future.exception():
                callback(error)

        future = submit(task, callback)
        future.add_done_callback(report)
        return future

    backend.submit = submit_and_watch
    try:
        yield
    finally:
        backend.submit = submit


def _distinct(caught: list[warnings.WarningMessage]) -> list[tuple]:
    """Keep one warning for each place in the code that warned."""
    messages = {(w.category, w.filename, w.lineno): w.message for w in caught}
    return [(message, *place) for place, message in messages.items()]


def _warn_again(distinct: list[tuple]) -> None:
    for warning in distinct:
        warnings.warn_explicit(*warning)


@contextmanager
def _each_warning_once() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    _warn_again(_distinct(caught))


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Scan for thread pools, which is slow, and needed again only after an import."""
    return ThreadpoolController()


def limit_threads(limit: int | None) -> AbstractContextManager:
    """Cap the BLAS and OpenMP threads. A lower cap that is already set stays."""
    if limit is None:
        return nullcontext()
    pools = _thread_pools(len(sys.modules))
    return pools.limit(
        limits={
            pool.prefix: min(limit, pool.num_threads) for pool in pools.lib_controllers
        }
    )


def one_blas_thread() -> AbstractContextManager:
    """Fix BLAS's rounding, which depends on its number of threads."""
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


class _Interrupted(BaseException):
    pass


def _interrupt(*signal_and_frame: Any) -> None:
    raise _Interrupted


@contextmanager
def _uncaught_interrupts() -> Iterator[None]:
    """Get Ctrl-C past members that would swallow it and return half trained.

    scikit-learn's MLPs and skorch nets both do.
    """
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    except _Interrupted:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
