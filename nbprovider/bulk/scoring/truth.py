"""The right answers: taken out of the rows, and made comparable with what the model can say."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any, NamedTuple

from nbprovider.bulk.labels import Field
from nbprovider.bulk.results import field_of
from nbprovider.bulk.rows import WHOLE_ROW, Rows
from nbprovider.context.described import count, is_a
from nbprovider.errors import InputError
from nbprovider.redaction import mask
from nbprovider.report import shorten
from nbprovider.spelling import suggest

# The label of a row whose truth is missing.
UNKNOWN = object()
_VALUES_SHOWN = 8


class TruthColumns:
    """The columns, index levels or keys that `truth` names."""

    def __init__(self, rows: Rows, truth: Any) -> None:
        self.rows = rows
        self.names: list[str] = list(dict.fromkeys([truth] if isinstance(truth, str) else truth))
        columns = [name for name in rows.names if name != WHOLE_ROW]
        for name in self.names:
            if name not in columns:
                remedy = suggest(name, columns) if columns else "Give a frame, or a list of dicts, with rows."
                raise InputError(f"The truth `{name}` is not a column. Nothing was sent.", remedy)
            rows.check(name)
        if len(columns) == len(self.names):
            raise InputError("The rows hold nothing but the truth.", "Give a frame that has the inputs too.")

    def hidden(self, positions: Sequence[int] | None) -> Any:
        """The data without them, so that no reference can reach them. Only those positions, if given."""
        data, names = self.rows.data, self.names
        if is_a(data, "polars", "DataFrame"):
            return data.drop(names) if positions is None else data.drop(names)[positions]
        if is_a(data, "pandas", "DataFrame", "Series"):
            if data.ndim == 1 and str(data.name) in names:
                data = data.to_frame()
            if data.ndim == 2:
                data = data.loc[:, [str(column) not in names for column in data.columns]]
            if levels := [at for at, level in enumerate(data.index.names) if str(level) in names]:
                data = data.reset_index(level=levels, drop=True)
            return data if positions is None else data.iloc[positions]
        items = data if positions is None else [data[at] for at in positions]
        return [item and {key: value for key, value in item.items() if key not in names} for item in items]


class Target(NamedTuple):
    """A field of the answer, and for each row its right value: as the user wrote it, and as a label."""

    field: Field
    values: list[Any]
    labels: list[Hashable]


class Truth:
    """Raises unless every value is one that an answer could equal."""

    def __init__(self, columns: TruthColumns, fields: Sequence[Field]) -> None:
        self.rows, self.names = columns.rows, columns.names
        # For each row of the job, its place in `rows`.
        self.positions: Sequence[int] = range(self.rows.count)
        self.targets = [target for name in self.names for target in self._targets(name, fields)]
        known = [at for at in self.positions if self.is_known(at)]
        if not known:
            raise InputError(f"The truth `{self.names[0]}` has no values. Nothing was sent.", "Fill some in.")
        self._known = known

    def is_known(self, row: int) -> bool:
        return any(target.labels[row] is not UNKNOWN for target in self.targets)

    def keep_known(self) -> list[int]:
        """Forgets the rows that have no truth. Returns the positions of the others."""
        self.positions = known = self._known
        self.targets = [
            Target(field, [values[at] for at in known], [labels[at] for at in known])
            for field, values, labels in self.targets
        ]
        return known

    def _targets(self, name: str, fields: Sequence[Field]) -> list[Target]:
        values = self.rows.read(name, self.positions)
        if named := [field for field in fields if field.of_record and field.name == name]:
            return [_target(name, named[0], values)]
        if fields[0].of_record and all(value is None or _is_record(value) for value in values):
            given = {key for value in values if value is not None for key in _keys(value)}
            if shared := [field for field in fields if field.name in given]:
                return [_of_records(name, field, values) for field in shared]
        if len(fields) == 1 and len(self.names) == 1:
            return [_target(name, fields[0], values)]
        if not fields[0].of_record:
            raise InputError("Several truth columns need a record type, with a field named after each.")
        raise InputError(
            f"The type has no field `{name}`, so that truth cannot be compared. Nothing was sent.",
            f"Name the column after its field: {', '.join(f'`{field.name}`' for field in fields)}.",
        )


def _is_record(value: object) -> bool:
    return isinstance(value, Mapping) or is_dataclass(value) or hasattr(type(value), "model_fields")


def _keys(record: Any) -> Any:
    return record.keys() if isinstance(record, Mapping) else dir(record)


def _of_records(column: str, field: Field, records: list[Any]) -> Target:
    has_field = [record is not None and field.name in _keys(record) for record in records]
    values = [field_of(r, field.name) if has else None for r, has in zip(records, has_field, strict=True)]
    target = _target(column, field, values)
    labels = [label if has else UNKNOWN for label, has in zip(target.labels, has_field, strict=True)]
    return target._replace(labels=labels)


def _target(column: str, field: Field, values: list[Any]) -> Target:
    """A missing value is the right answer where the type allows None, and else leaves its row unscored."""
    missing = None if field.is_optional else UNKNOWN
    labels = [field.label(value) for value in values]
    labels = [missing if label in (None, "") and label not in field.choices else label for label in labels]
    impossible = {label for label in set(labels) - {UNKNOWN} if not field.can_be(label)}
    if wrong := [value for value, label in zip(values, labels, strict=True) if label in impossible]:
        remedy = (
            f"An answer is one of {_listing(field.choices)}. Change the column or the type."
            if field.choices
            else "Convert the column, or give a type (-t, `type=`) that such values fit."
        )
        raise InputError(
            f"In {count(len(wrong), 'row')}, the truth `{column}` holds what no answer can equal: "
            f"{_listing(wrong)}. Nothing was sent.",
            remedy,
        )
    return Target(field, values, labels)


def _listing(values: Sequence[Any]) -> str:
    values = [value.item() if is_a(value, "numpy", "generic") else value for value in values]
    shown = list(dict.fromkeys(shorten(mask(repr(value)), 40) for value in values))
    return ", ".join(shown[:_VALUES_SHOWN]) + ", …" * (len(shown) > _VALUES_SHOWN)
