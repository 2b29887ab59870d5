"""The kinds of value that settings are made of. Each is written back in a form that it can read."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
    field_validator,
)

from fracspawner import units

_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


def _without_unit(field_name: str) -> str:
    return re.sub(r"_(mib|s|bp|micro|milli)$", "", field_name)


class Section(BaseModel):
    """A part of the settings. People write `vram: 2GiB`; code reads `vram_mib`."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        alias_generator=_without_unit,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _truth_is_no_number(cls, value: object, validate: Callable[[object], object]) -> object:
        result = validate(value)
        if isinstance(value, bool) and type(result) in (int, float):
            raise ValueError("expected a number")
        return result


@dataclass(frozen=True)
class Span:
    """What a student may choose from. A fixed value is a span of one."""

    low: int
    high: int
    default: int

    @property
    def fixed(self) -> bool:
        return self.low == self.high


@dataclass(frozen=True)
class _Quantity:
    """How one kind of number is read and written, alone or as a span."""

    parse: Callable[[object], int]
    write: Callable[[int], object]
    schema: dict[str, Any]

    def validate(self, value: object, check_bounds: Callable[[int], int]) -> int:
        """Parse, and then apply a field's own bounds, as in `Field(ge=128)`."""
        try:
            return check_bounds(self.parse(value))
        except ValidationError as error:
            ((name, bound),) = error.errors()[0]["ctx"].items()
            raise ValueError(f"expected {_BOUNDS[name]} {self.write(bound)}") from None

    def parse_span(self, value: object) -> Span:
        if not isinstance(value, dict):
            value = {"min": value, "max": value}
        if not {"min", "max"} <= value.keys() <= {"min", "max", "default"}:
            raise ValueError("expected one value, or a range with the keys min, max and default")
        low, high = self.parse(value["min"]), self.parse(value["max"])
        default = self.parse(value["default"]) if "default" in value else low
        if not 0 < low <= default <= high:
            raise ValueError("expected more than zero, with min ≤ default ≤ max")
        return Span(low, high, default)

    def write_span(self, span: Span) -> object:
        if span.fixed:
            return self.write(span.low)
        parts = {"min": span.low, "max": span.high, "default": span.default}
        return {key: self.write(number) for key, number in parts.items()}

    @property
    def span_schema(self) -> dict[str, Any]:
        bounds = {
            "type": "object",
            "properties": dict.fromkeys(("min", "max", "default"), self.schema),
            "required": ["min", "max"],
            "additionalProperties": False,
        }
        return {"anyOf": [self.schema, bounds]}

    def as_number(self) -> tuple[object, ...]:
        """The annotations of a field that holds one."""
        schema = WithJsonSchema(self.schema)
        return WrapValidator(self.validate), PlainSerializer(self.write), schema

    def as_span(self) -> tuple[object, ...]:
        schema = WithJsonSchema(self.span_schema)
        return PlainValidator(self.parse_span), PlainSerializer(self.write_span), schema


def _with_unit(example: str) -> dict[str, Any]:
    return {"anyOf": [{"type": "string"}, {"const": 0}], "examples": [example]}


_NUMBER = {"type": ["number", "string"], "minimum": 0}
_SIZE = _Quantity(units.parse_size_mib, "{}MiB".format, _with_unit("2GiB"))
_DURATION = _Quantity(units.parse_duration_s, "{}s".format, _with_unit("1h30m"))
_PERCENT = _Quantity(units.parse_percent_bp, lambda bp: bp / 100, _NUMBER)
_CORES = _Quantity(units.parse_cpu_milli, lambda milli: milli / 1000, _NUMBER)
_CREDITS = _Quantity(units.parse_credits_micro, lambda micro: micro / units.MICRO, _NUMBER)


def _parse_vram(value: object) -> Span | Fraction:
    if not (isinstance(value, str) and "/" in value):
        return _SIZE.parse_span(value)
    match = re.fullmatch(r"\s*([0-9]{1,3})\s*/\s*([0-9]{1,3})\s*", value)
    if not match or not 0 < int(match[1]) <= int(match[2]):
        raise ValueError("expected a fraction of a card, such as 1/8, and at most 1/1")
    return Fraction(int(match[1]), int(match[2]))


def _write_vram(vram: Span | Fraction) -> object:
    if isinstance(vram, Fraction):
        return f"{vram.numerator}/{vram.denominator}"
    return _SIZE.write_span(vram)


def _parse_limit(value: object) -> int | None:
    # A key that was left empty is an error: it must not switch a limit off.
    if value is False or (isinstance(value, str) and value.strip().lower() in ("never", "off")):
        return None
    try:
        return _DURATION.parse(value)
    except ValueError as error:
        raise ValueError(f"{error}, or never") from None


def _write_limit(limit_s: int | None) -> object:
    return "never" if limit_s is None else _DURATION.write(limit_s)


def as_written(value: object) -> object:
    """Labels and variables are text, but YAML reads `4` as a number and `true` as a truth value."""
    return str(value).lower() if isinstance(value, int) else value


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def _check_login(text: str) -> str:
    login = text.strip()
    if not 0 < len(login) <= 255 or "/" in login or not login.isprintable():
        raise ValueError("expected a login of up to 255 printable characters, with no slash")
    return login


def _check_text(text: str) -> str:
    if len(text) > 500 or re.search("[\x00-\x08\ud800-\udfff]", text):
        raise ValueError("expected up to 500 characters of text")
    return text.strip()


def _check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("expected a time zone such as UTC or Europe/Berlin") from None
    return name


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


Size = Annotated[int, *_SIZE.as_number()]
Duration = Annotated[int, *_DURATION.as_number()]
Limit = Annotated[
    int | None,
    PlainValidator(_parse_limit),
    PlainSerializer(_write_limit),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"const": False}], "examples": ["30m", "never"]}),
]
"""A duration, or `never`."""
Cores = Annotated[int, *_CORES.as_number()]
Percent = Annotated[int, *_PERCENT.as_number()]
Credits = Annotated[int, *_CREDITS.as_number()]
SizeSpan = Annotated[Span, *_SIZE.as_span()]
PercentSpan = Annotated[Span, *_PERCENT.as_span()]
CoresSpan = Annotated[Span, *_CORES.as_span()]
Vram = Annotated[
    Span | Fraction,
    PlainValidator(_parse_vram),
    PlainSerializer(_write_vram),
    WithJsonSchema(_SIZE.span_schema),
]
Id = Annotated[
    str,
    BeforeValidator(_number_as_text),
    matching(
        r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", "up to 63 letters, digits, dots, dashes or underscores"
    ),
]
Login = Annotated[str, BeforeValidator(_number_as_text), AfterValidator(_check_login)]
Text = Annotated[str, BeforeValidator(_number_as_text), AfterValidator(_check_text)]
Zone = Annotated[str, AfterValidator(_check_zone)]
