"""Which locks and pools a suspended task holds. Each is known by its `id`, which is good while the task holds it."""

import dis
import gc
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from looptop_agent.app_errors import tolerating
from looptop_agent.paths import is_own
from looptop_agent.probes.waits.chain import Link, attributes, await_chain, class_names, frame_of, variables
from looptop_agent.probes.waits.kinds import HTTPX_POOLS, LOCKS

ANY_LOCK = 0
_MAX_FRAMES = 400
_STEPS_TO_RAISE = 6  # the most bytecodes from loading `release` to a `raise` that directly follows the call
# A function that calls one of these may leave the release to another task, callback or thread.
_HANDS_OVER = frozenset(
    "add_done_callback call_soon call_soon_threadsafe call_later call_at create_task ensure_future start_soon "  # noqa: SIM905
    "run_in_executor submit Thread put put_nowait".split()
)


class Holding(NamedTuple):
    surely: frozenset[int] = frozenset()
    perhaps: frozenset[int] = frozenset()


_NOTHING = Holding()


def _sqlalchemy_queue(connection: Any) -> Any:
    return connection._dbapi_connection and vars(connection.engine.pool._pool)["_queue"]


def _httpx_pool(response: Any) -> Any:
    return None if response.is_closed else response.stream._stream._httpcore_stream._pool


# For each class, how to get the pool whose connection it has. Each raises, or gives None, if it has none now.
_POOL_OF: dict[str, Callable[[Any], Any]] = {
    "asyncpg.PoolConnectionProxy": lambda proxy: None if proxy._con is None else proxy._holder._pool,
    "sqlalchemy.AsyncConnection": lambda connection: _sqlalchemy_queue(connection.sync_connection),
    "sqlalchemy.AsyncSession": lambda session: _sqlalchemy_queue(
        next(iter(session.sync_session._transaction._connections.values()))[0]
    ),
    "httpx.Response": _httpx_pool,
    "httpx2.Response": _httpx_pool,
    "aiohttp.Connection": lambda connection: None if connection._protocol is None else connection._connector,
    "aiohttp.ClientResponse": lambda response: response._connection._connector,
}
_BORROWERS = frozenset(_POOL_OF)


def holding(links: list[Link], awaited: int | None, done_callbacks: list[Any]) -> Holding:
    """Returns the locks that a task surely or perhaps holds.

    `awaited` is the one it waits for, and so does not hold.
    """
    surely: set[int] = set()
    perhaps: set[int] = set()
    for freed in map(_freed_by, done_callbacks):
        (surely if len(freed) == 1 and ANY_LOCK not in freed else perhaps).update(freed)
    frames = [(*link, after[0].co_name) for link, after in pairwise(links)]
    frames += [(*link, "") for link in links[-1:]]
    for count, (code, owner, calling) in enumerate(frames):  # the loop adds the frames of `asynccontextmanager`s
        values = variables(owner)
        managers = list(_open_managers(values))
        if calling == "__aenter__":
            del managers[-1:]  # that manager is still being entered, although its `__aexit__` is on the stack
        while managers and count < _MAX_FRAMES:
            manager = managers.pop()
            names = class_names(manager)
            if not names.isdisjoint(LOCKS):
                surely.add(id(_innermost_lock(manager)))
            elif "contextlib._AsyncGeneratorContextManager" in names:
                frames += [(*link, "") for link in await_chain(manager.gen)[:1]]
            elif "contextlib.AsyncExitStack" in names:
                managers += _open_managers([callback for _, callback in list(manager._exit_callbacks)])
            else:
                perhaps.update(map(id, _locks(attributes(manager))))
                values += attributes(manager) if "asyncpg.PoolAcquireContext" in names else ()
        surely.update(map(id, _pools(values, code, calling)))
        if _releases(code) and (frame := frame_of(owner)):
            locks = {id(lock) for lock in _locks_in_reach(code, frame.f_globals, values)} - surely - {awaited}
            taken = _taken_before(code, frame.f_lineno)
            if taken and locks and len(locks) <= taken:
                surely |= locks
            elif taken != 0:
                perhaps |= locks or ({ANY_LOCK} if is_own(code.co_filename) else set())
    return Holding(frozenset(surely), frozenset(perhaps)) if surely or perhaps else _NOTHING


def _open_managers(values: list[Any]) -> Iterator[Any]:
    """`async with` leaves the manager's `__aexit__` on the stack. Python 3.14 keeps the function and `self` apart."""
    for index, value in enumerate(values):
        kind = type(value)
        if kind is MethodType and type(value.__func__) is FunctionType and value.__func__.__name__ == "__aexit__":
            yield value.__self__
        elif kind is FunctionType and value.__name__ == "__aexit__":
            yield from values[index + 1 : index + 2]


def _pools(values: list[Any], code: CodeType, calling: str) -> Iterator[Any]:
    for value in values:
        names = class_names(value)
        for name in names & _BORROWERS:
            with tolerating:
                if (pool := _POOL_OF[name](value)) is not None:
                    yield pool
        if names & HTTPX_POOLS and calling == code.co_name == "handle_async_request":
            yield value  # it has passed the request on to a connection


def _locks(values: list[Any]) -> list[Any]:
    return [each for each in values if not LOCKS.isdisjoint(class_names(each))]


def _innermost_lock(lock: Any) -> Any:
    """anyio's locks may wrap those that do the work."""
    inner = _locks(attributes(lock))
    return _innermost_lock(inner[0]) if inner and inner[0] is not lock else lock


def _freed_by(callback: Any) -> set[int]:
    """The locks that a task's done-callback may release."""
    values: list[Any] = []
    if type(callback) is partial:
        callback, values = callback.func, [*callback.args, *callback.keywords.values()]
    if type(callback) is MethodType:
        callback, values = callback.__func__, [callback.__self__, *values]
    if type(callback) is not FunctionType or not _releases(callback.__code__):
        return set()
    values += [*gc.get_referents(*callback.__closure__ or ()), *(callback.__defaults__ or ())]
    return set(map(id, _locks_in_reach(callback.__code__, callback.__globals__, values))) or {ANY_LOCK}


@lru_cache(maxsize=256)
def releases_itself(code: CodeType) -> bool:
    """Whether a function that calls `acquire` also calls `release` itself, and does not leave that to other code.

    Only then is a lock that no task holds known to be lost. A release just before a `raise` does not count, since it
    may only clean up after a failed attempt to hand the lock over.
    """
    inner = (constant for constant in code.co_consts if type(constant) is CodeType)
    if "acquire" not in code.co_names or not _HANDS_OVER.isdisjoint(code.co_names) or any(map(_releases, inner)):
        return False
    steps = list(dis.get_instructions(code))
    uses = [index for index, step in enumerate(steps) if step.opcode in dis.hasname and step.argval == "release"]
    raises = (any(step.opname == "RAISE_VARARGS" for step in steps[index : index + _STEPS_TO_RAISE]) for index in uses)
    return all(_is_method_call(steps[index]) for index in uses) and not all(raises)


def _is_method_call(step: dis.Instruction) -> bool:
    """Whether the instruction loads a method to call it. From Python 3.12, its argument's lowest bit says so."""
    return step.opname == "LOAD_METHOD" if sys.version_info < (3, 12) else bool((step.arg or 0) & 1)


def _locks_in_reach(code: CodeType, names: dict[str, Any], values: list[Any]) -> list[Any]:
    """Returns the locks among a function's variables, the globals that it uses (from `names`), and their attributes."""
    values = values + [names.get(name) for name in code.co_names]
    return list(map(_innermost_lock, _locks(values + [each for value in values for each in attributes(value)])))


def _releases(code: CodeType) -> bool:
    return "release" in " ".join(code.co_names)


def _taken_before(code: CodeType, line: int) -> int | None:
    """How many calls of `acquire` above this line have no `release` above it. None if the function has none at all."""
    acquires, releases = _calls(code)
    if not acquires:
        return None
    return max(sum(each < line for each in acquires) - sum(each < line for each in releases), 0)


@lru_cache(maxsize=256)
def _calls(code: CodeType) -> tuple[set[int], set[int]]:
    lines: dict[str, set[int]] = {"acquire": set(), "release": set()}
    if "acquire" in code.co_names:
        starts, line = dict(dis.findlinestarts(code)), code.co_firstlineno
        for instruction in dis.get_instructions(code):
            line = starts.get(instruction.offset) or line
            if instruction.opcode in dis.hasname and instruction.argval in lines:
                lines[instruction.argval].add(line)
    return lines["acquire"], lines["release"]
