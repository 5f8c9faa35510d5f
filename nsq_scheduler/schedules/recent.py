"""A cache for a method that costs nothing until it is used, and goes with its object at once."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

S = TypeVar("S")
K = TypeVar("K")
V = TypeVar("V")


def keep_recent(most: int) -> Callable[[Callable[[S, K], V]], Callable[[S, K], V]]:
    """Each object keeps up to `most` answers of a method that takes one argument."""

    def decorate(method: Callable[[S, K], V]) -> Callable[[S, K], V]:
        name = f"_answers_of{method.__name__}"

        @wraps(method)
        def answer(self: S, key: K) -> V:
            answers: dict[K, V] = self.__dict__.get(name, {})
            if key not in answers:
                value = method(self, key)
                # A new dict, since a preview's thread may be reading the old one.
                answers = {key: value} if len(answers) >= most else answers | {key: value}
                self.__dict__[name] = answers
            return answers[key]

        return answer

    return decorate
