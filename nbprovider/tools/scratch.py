"""The namespace that the model's code runs in. It starts from the user's, and leaves theirs alone."""

import contextlib
import copy
import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from nbprovider.context.described import count, is_a

_MOST_LISTED = 200
_ABSENT = object()


class _Kept(NamedTuple):
    """A value that the model made or changed."""

    value: Any
    # What the user had under that name. Once they bind another value to it, theirs counts.
    users: Any


class Scratch:
    """One turn's. `earlier` is that of the turn before, which this one leaves as it was too.

    `home` is the namespace that the variables came from. Its functions use this one instead.
    """

    def __init__(self, variables: Mapping[str, object], earlier: "Scratch | None", home: object) -> None:
        self._users = dict(variables)
        self._is_from_main = home is vars(sys.modules["__main__"])
        self.kept: dict[str, _Kept] = {}
        for name, kept in earlier.kept.items() if earlier else ():
            if self._users.get(name, _ABSENT) is kept.users:
                self.kept[name] = kept
        self._start = self._users | {name: one.value for name, one in self.kept.items()}
        self.names: dict[str, Any] = {}
        for name, (value, _) in self.kept.items():
            if earlier and inspect.isfunction(value) and value.__globals__ is earlier.names:
                self._start[name] = _rehomed(value, self.names)
                self.kept[name] = _Kept(self._start[name], self.kept[name].users)
        for name, value in self._start.items():
            if inspect.isfunction(value) and value.__globals__ is home and self._uses_variables(value):
                self._start[name] = _rehomed(value, self.names)
        self.names.update(self._start)
        # By the id of the original, so that two names for one object still share it.
        self._copies: dict[int, Any] = {}

    def _uses_variables(self, function: types.FunctionType) -> bool:
        return any(
            name in self._start and not inspect.ismodule(self._start[name])
            for name in _names_used(function.__code__)
        )

    @contextlib.contextmanager
    def as_main_module(self) -> Iterator[None]:
        """Pickle, and so a process pool, finds a function or a class by its name in `__main__`."""
        real, stand_in = sys.modules["__main__"], types.ModuleType("__main__")
        vars(stand_in)["__getattr__"] = lambda name: (
            self.names[name] if name in self.names else getattr(real, name)
        )
        try:
            sys.modules["__main__"] = stand_in if self._is_from_main else real
            yield
        finally:
            sys.modules["__main__"] = real

    def listing(self) -> str:
        """Names, types and shapes, and nothing of the contents."""
        names = sorted(name for name in self._start if not name.startswith("_"))
        # Data first, in case there are too many.
        names.sort(key=lambda name: callable(self._start[name]) or inspect.ismodule(self._start[name]))
        lines = [f"{name}: {_outline(self._start[name])}" for name in names[:_MOST_LISTED]]
        if len(names) > _MOST_LISTED:
            lines.append(f"… and {count(len(names) - _MOST_LISTED, 'more name')}, which dir() lists")
        return "\n".join(lines) or "(none)"

    def take_copies(self, mentioned: Iterable[str]) -> None:
        """Before code that mentions these names runs."""
        waiting = list(mentioned)
        untouched = {name for name, value in self._start.items() if self.names.get(name, _ABSENT) is value}
        while waiting:
            if (name := waiting.pop()) not in untouched:
                continue
            untouched.remove(name)
            value = self.names[name] = self._copy(self._start[name])
            if inspect.isfunction(value) and value.__globals__ is self.names:
                waiting += _names_used(value.__code__)

    def finish(self, ours: Iterable[str]) -> None:
        """Keep what later turns inherit. An unchanged copy would only hide the user's next edit."""
        for name, value in self.names.items():
            started = self._start.get(name, _ABSENT)
            is_copy = value is self._copies.get(id(started), _ABSENT)
            if name not in ours and value is not started and not (is_copy and _same(value, started)):
                self.kept[name] = _Kept(value, self._users.get(name, _ABSENT))
        for name in self.kept.keys() - self.names.keys():
            del self.kept[name]
        for held in (self._users, self._start, self._copies):
            held.clear()
        # The methods of a class that the model defined still look other names up here.
        for name in [name for name, value in self.names.items() if name not in self.kept and _is_data(value)]:
            del self.names[name]

    def discard(self) -> None:
        self.kept.clear()
        self.names.clear()

    def _copy(self, value: Any) -> Any:
        """Data, at any depth. Anything else is shared, as a connection must be."""
        if not _is_data(value):
            return value
        if id(value) not in self._copies:
            if type(value) is tuple:
                self._copies[id(value)] = tuple(map(self._copy, value))
                return self._copies[id(value)]
            made = self._copies[id(value)] = (
                copy.copy(value) if _is_container(value) else copy.deepcopy(value)
            )
            if isinstance(made, list):
                made[:] = map(self._copy, value)
            elif isinstance(made, dict):
                for key, item in value.items():
                    made[key] = self._copy(item)
            elif is_a(made, "pandas", "Series"):
                if (cells := self._copied_cells(made)) is not None:
                    made.iloc[:] = cells
            elif is_a(made, "pandas", "DataFrame"):
                for position, (_, column) in enumerate(made.items()):
                    if (cells := self._copied_cells(column)) is not None:
                        made.iloc[:, position] = cells
        return self._copies[id(value)]

    def _copied_cells(self, column: Any) -> Any:
        """If any holds a list or the like, which even a deep copy by pandas shares."""
        if column.dtype != object:
            return None
        cells = column.to_numpy(copy=True)
        one_of_each_type = dict(zip(map(type, cells), cells, strict=True)).values()
        if not any(map(_is_data, one_of_each_type)):
            return None
        for position, cell in enumerate(cells):
            cells[position] = self._copy(cell)
        return cells


def _names_used(code: types.CodeType) -> list[str]:
    """Those in its lambdas and inner functions too."""
    inner = [constant for constant in code.co_consts if inspect.iscode(constant)]
    return [*code.co_names, *(name for one in inner for name in _names_used(one))]


def _rehomed(function: Any, names: dict[str, Any]) -> Any:
    """The same function, looking its global names up in `names`."""
    made = types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    made.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(made, function)


def _is_container(value: object) -> bool:
    return isinstance(value, list | dict | set | bytearray) or type(value) is tuple


def _is_table(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame", "Series") or is_a(value, "polars", "DataFrame", "Series")


def _is_array(value: object) -> bool:
    """Not one that is mapped from a file, which may be larger than memory."""
    return is_a(value, "numpy", "ndarray") and not is_a(value, "numpy", "memmap")


def _is_data(value: object) -> bool:
    if type(value) in (str, int, float):
        return False
    # Drawing from a seeded generator would change the user's next results.
    is_generator = is_a(value, "numpy.random", "Generator", "RandomState")
    return _is_container(value) or _is_table(value) or _is_array(value) or is_generator


def _same(copied: Any, original: Any) -> bool:
    if copied is original:
        return True
    try:
        if type(copied) is not type(original):
            return False
        if _is_table(original):
            return bool(copied.equals(original))
        if _is_array(original):
            return bool(copied.shape == original.shape and copied.tobytes() == original.tobytes())
        if isinstance(original, dict):
            return list(copied) == list(original) and all(map(_same, copied.values(), original.values()))
        if isinstance(original, list | tuple):
            return len(copied) == len(original) and all(map(_same, copied, original))
        return bool(copied == original)
    except (TypeError, ValueError, RecursionError):
        return False


def _outline(value: Any) -> str:
    if inspect.ismodule(value):
        return f"module {value.__name__}"
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    name = kind.__name__ if library in ("builtins", "__main__") else f"{library}.{kind.__name__}"
    if _is_table(value) or is_a(value, "numpy", "ndarray"):
        return f"{name}, shape {tuple(value.shape)}"
    return f"{name}, length {len(value)}" if _is_container(value) else name
