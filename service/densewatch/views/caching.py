"""Results kept on an object. Unlike with lru_cache no cycle holds them, so they are freed with it at once."""

from collections.abc import Callable
from functools import wraps
from threading import Lock
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method", bound=Callable[..., Any])


def kept(count: int) -> Callable[[_Method], _Method]:
    """Keep a method's results for its latest arguments. One call runs at a time, which bounds memory."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def cached(owner: object, *arguments: Any, **named: Any) -> Any:
            lock, results = vars(owner).setdefault(f"_kept_{method.__name__}", (Lock(), {}))
            key = (*arguments, *named.items())
            with lock:
                if key not in results and len(results) == count:
                    del results[next(iter(results))]
                results[key] = results.pop(key) if key in results else method(owner, *arguments, **named)
                return results[key]

        return cast(_Method, cached)

    return decorate
