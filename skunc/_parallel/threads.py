"""Borrow what the whole process shares: warnings, thread pools and Ctrl-C.

Fits may overlap in threads. Saving and restoring would then leave one fit's setting
behind, so the first to arrive saves, and the last to leave restores.
"""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import filterfalse

from threadpoolctl import LibController, ThreadpoolController

Screen = Callable[[warnings.WarningMessage], bool | None]

_LOCK = threading.RLock()
_screens: list[tuple[int, Screen]] = []
_limits: list[int] = []
_usual_threads: dict[str, int] = {}


class _WarningHook:
    """Stands in for ``_showwarnmsg``, which Python invites callers to replace.

    ``showwarning`` will not do: ``catch_warnings`` in another thread puts it back.
    """

    def __init__(self) -> None:
        self.show, self.filters = vars(warnings)["_showwarnmsg"], list(warnings.filters)
        self.was_shared = False

    def __call__(self, warning: warnings.WarningMessage) -> None:
        own = [screen for thread, screen in _screens if thread == threading.get_ident()]
        if all(screen(warning) for screen in reversed(own)):
            self.show(warning)


@contextmanager
def screen_warnings(screen: Screen) -> Iterator[None]:
    """Show only those of this thread's warnings that the screen lets through."""
    entry, state = (threading.get_ident(), screen), vars(warnings)
    with _LOCK:
        if not _screens:
            state["_showwarnmsg"] = _WarningHook()
        hook = state["_showwarnmsg"]
        hook.was_shared = bool(_screens)
        _screens.append(entry)
    try:
        yield
    finally:
        with _LOCK:
            _screens.remove(entry)
            if not _screens:
                state["_showwarnmsg"] = hook.show
                # Members use catch_warnings, which mixes up filters across threads.
                if hook.was_shared:
                    state["filters"] = hook.filters


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Scan for thread pools, which is slow, and needed again only after an import."""
    return ThreadpoolController()


def _is_per_thread(pool: LibController) -> bool:
    layer = getattr(pool, "threading_layer", None)
    return "openmp" in (pool.user_api, layer) or pool.internal_api == "mkl"


def _apply_shared_limits(pools: ThreadpoolController) -> None:
    # Leaving a limiter, even an empty one, lets other threads set OpenBLAS again.
    with pools.select(prefix=[]).limit():
        for pool in filterfalse(_is_per_thread, pools.lib_controllers):
            threads = pool.num_threads
            wanted = min([_usual_threads.get(pool.filepath, threads), *_limits])
            if wanted != threads:
                _usual_threads.setdefault(pool.filepath, threads)
                pool.set_num_threads(wanted)
    if not _limits:
        _usual_threads.clear()


@contextmanager
def limit_threads(limit: int, openmp: bool = False) -> Iterator[None]:
    """Cap BLAS's threads, and OpenMP's if asked. A lower cap that is set stays.

    On one thread, BLAS rounds alike on any number of cores.
    """
    pools = _thread_pools(len(sys.modules))
    own = {
        pool.prefix: min(limit, pool.num_threads)
        for pool in pools.lib_controllers
        if _is_per_thread(pool) and (openmp or pool.user_api == "blas")
    }
    try:
        with _LOCK:
            _limits.append(limit)
            _apply_shared_limits(pools)
        with pools.select(prefix=list(own)).limit(limits=own):
            yield
    finally:
        with _LOCK:
            _limits.remove(limit)
            _apply_shared_limits(_thread_pools(len(sys.modules)))


class _Interrupted(BaseException):
    pass


def _interrupt(*signal_and_frame: object) -> None:
    raise _Interrupted


@contextmanager
def uncaught_interrupts() -> Iterator[None]:
    """Get Ctrl-C past MLPs and skorch nets, which would return half trained."""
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
