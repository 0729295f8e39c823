"""Dates and timestamps, to the microsecond and within the years 1 to 9999."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

import polars as pl

from console.rules.engine.values.texts import each_text
from console.rules.plans.types import EPOCH_DIGITS, Type

_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)
_FIRST, _LAST = ((end - _EPOCH) // _MICROSECOND for end in (datetime.min, datetime.max))
_YEAR_1000 = (datetime(1000, 1, 1) - _EPOCH) // _MICROSECOND
# From here on Polars ignores summer time.
_END_OF_POLARS_ZONES = (datetime(2100, 1, 1) - _EPOCH) // _MICROSECOND
_DAY = 86_400_000_000
_NAIVE = pl.Datetime("us")
_ISO = (
    r"^(?<day>[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2})"
    r"(?:[T ](?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9])(?:[.,](?<fraction>[0-9]{1,6})0*)?)?"
    r" ?(?<offset>Z|UTC|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)?)?$"
)
_PLAIN_DAY = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_PLAIN_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?"
_PLAIN_SHAPES = {
    f"{_PLAIN_DAY}$": "%Y-%m-%d",
    **{
        f"{_PLAIN_DAY}{gap}{_PLAIN_CLOCK}{offset}$": f"%Y-%m-%d{gap}%H:%M:%S%.f{spelling}"
        for gap in " T"
        for offset, spelling in (("", ""), (r"(Z|\+00(:?00)?)", "%#z"))
    },
}


def cast_moment(raw: pl.Expr, stored: pl.DataType, kind: Type, spelling: str | None) -> pl.Expr:
    if stored == pl.Date and kind.family == "date":
        return pl.when(raw.to_physical().is_between(_FIRST // _DAY, _LAST // _DAY)).then(raw)
    if stored.is_temporal():
        micros = _stored_micros(raw, stored)
        return (
            _instant(micros, kind) if getattr(stored, "time_zone", None) else _local(micros, kind)
        )
    text = raw.cast(pl.String).str.strip_chars()
    if spelling in EPOCH_DIGITS:
        read = _instant if kind.family == "timestamptz" else _local
        return read(_since_1970(text, EPOCH_DIGITS[spelling]), kind)
    if spelling:
        return (_instant if "%z" in spelling else _local)(_formatted(text, spelling), kind)
    dtype = pl.Date if kind.family == "date" else pl.Datetime("us", _zone_of(kind))
    return text.map_batches(partial(_from_iso, kind), dtype, is_elementwise=True)


def _from_iso(kind: Type, texts: pl.Series) -> pl.Series:
    """Most batches have one plain shape throughout, which is read several times faster."""
    for shape, spelling in _PLAIN_SHAPES.items():
        is_utc = spelling.endswith("z")
        if (kind.family == "timestamptz" or not is_utc) and texts.str.contains(shape).all():
            parsed = texts.str.to_datetime(spelling, time_unit="us", strict=False).to_physical()
            typed = (_instant if is_utc else _local)(pl.col("micros"), kind)
            return parsed.to_frame("micros").select(typed).to_series()
    return texts.str.extract_groups(_ISO).struct.unnest().select(_from_parts(kind)).to_series()


def day_of(moment: pl.Expr, zone: str | None) -> pl.Expr:
    if zone is None:
        return moment.dt.date()
    is_far = moment.to_physical() >= _END_OF_POLARS_ZONES
    far = each_text(
        pl.when(is_far).then(moment.to_physical()).cast(pl.String), partial(_far_day, zone)
    )
    return pl.when(is_far).then(far.cast(pl.Int32).cast(pl.Date)).otherwise(moment.dt.date())


@lru_cache(maxsize=64)
def _far_day(zone: str, micros: str) -> str:
    # On the last day that Python has, the local time may be past its end.
    instant = _EPOCH.replace(tzinfo=UTC) + min(int(micros), _LAST - _DAY) * _MICROSECOND
    offset = instant.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()
    return str((int(micros) + offset // _MICROSECOND) // _DAY)


def _zone_of(kind: Type) -> str | None:
    return (kind.zone or "UTC") if kind.family == "timestamptz" else None


def _stored_micros(raw: pl.Expr, stored: pl.DataType) -> pl.Expr:
    ticks = raw.to_physical().cast(pl.Int64)
    unit = getattr(stored, "time_unit", "day")
    if unit == "ns":
        return pl.when(ticks % 1000 == 0).then(ticks // 1000)
    if unit == "us":
        return ticks
    size = 1000 if unit == "ms" else _DAY
    return pl.when(ticks.is_between(_FIRST // size, _LAST // size)).then(ticks * size)


def _since_1970(text: pl.Expr, places: int) -> pl.Expr:
    exact = pl.when(text.str.contains(rf"^-?[0-9]{{1,18}}(\.[0-9]{{0,{places}}}0*)?$")).then(text)
    micros = exact.cast(pl.Decimal(38, places), strict=False).to_physical()
    return micros.cast(pl.Int64, strict=False)


def _formatted(text: pl.Expr, spelling: str) -> pl.Expr:
    # Polars would read 24 as the year 24, carry second 60 over, and drop nanoseconds.
    sound: pl.Expr = pl.when(~text.str.contains(r":60|:[0-9]{2}\.[0-9]{6}0*[1-9]")).then(text)
    if "%d" not in spelling:
        sound, spelling = sound + " 1", spelling + " %d"
    if re.search("%[HI]", spelling) and "%M" not in spelling:
        sound, spelling = sound + " 0", spelling + " %M"
    spelling = spelling.replace("%z", "%#z")  # This also takes Z and +08.
    micros = sound.str.to_datetime(spelling, time_unit="us", strict=False).to_physical()
    return pl.when(micros >= _YEAR_1000).then(micros)


def _from_parts(kind: Type) -> pl.Expr:
    def number(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.Int64, strict=False).fill_null(0)

    day = (
        pl.col("day").str.replace_all("/", "-", literal=True).str.to_date("%Y-%m-%d", strict=False)
    )
    minutes = number(pl.col("hour")) * 60 + number(pl.col("minute"))
    seconds = minutes * 60 + number(pl.col("second"))
    fraction = number(pl.col("fraction").str.pad_end(6, "0"))
    wall = day.to_physical().cast(pl.Int64) * _DAY + seconds * 1_000_000 + fraction
    offset = pl.col("offset")
    local = _local(pl.when(offset.is_null()).then(wall), kind)
    if kind.family != "timestamptz":
        return local
    east = number(offset.str.slice(1, 2)) * 60 + number(offset.str.slice(3).str.tail(2))
    shift = pl.when(offset.str.starts_with("-")).then(-east).otherwise(east) * 60_000_000
    return pl.when(offset.is_null()).then(local).otherwise(_instant(wall - shift, kind))


def _in_range(micros: pl.Expr) -> pl.Expr:
    return pl.when(micros.is_between(_FIRST, _LAST)).then(micros)


def _instant(micros: pl.Expr, kind: Type) -> pl.Expr:
    return _in_range(micros).cast(pl.Datetime("us", _zone_of(kind)))


def _local(micros: pl.Expr, kind: Type) -> pl.Expr:
    """A wall-clock time. It names no instant without a zone, or where the clocks changed."""
    wall = _in_range(micros)
    if kind.family == "date":
        return pl.when(wall % _DAY == 0).then(wall // _DAY).cast(pl.Int32).cast(pl.Date)
    if kind.family == "timestamp":
        return wall.cast(_NAIVE)
    if kind.zone is None:
        return _instant(wall + None, kind)
    zoned = wall.cast(_NAIVE).dt.replace_time_zone(kind.zone, ambiguous="null", non_existent="null")
    is_far = wall >= _END_OF_POLARS_ZONES
    far = each_text(pl.when(is_far).then(wall).cast(pl.String), partial(_far_instant, kind.zone))
    return _instant(pl.when(is_far).then(far.cast(pl.Int64)).otherwise(zoned.to_physical()), kind)


@lru_cache(maxsize=64)  # Such times are mostly one stand-in for "never".
def _far_instant(zone: str, micros: str) -> str | None:
    wall = _EPOCH + int(micros) * _MICROSECOND
    offset, other = (ZoneInfo(zone).utcoffset(wall.replace(fold=fold)) for fold in (0, 1))
    if offset is None or offset != other:
        return None
    return str(int(micros) - offset // _MICROSECOND)
