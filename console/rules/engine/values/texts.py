"""The steps that rewrite a column: normalize and mask."""

import hmac
from collections.abc import Callable

import polars as pl

from console.rules.plans.format import Mask, Normalizer
from console.rules.plans.tally import MASKED

_NORMALIZERS: dict[Normalizer, Callable[[pl.Expr], pl.Expr]] = {
    "trim": lambda text: text.str.strip_chars(),
    "lower": lambda text: text.str.to_lowercase(),
    "upper": lambda text: text.str.to_uppercase(),
    "collapse_spaces": lambda text: text.str.replace_all(r"\s+", " "),
    "nfc": lambda text: text.str.normalize("NFC"),
    "empty_to_null": lambda text: text.replace("", None),
}


def normalized(text: pl.Expr, normalizers: tuple[Normalizer, ...]) -> pl.Expr:
    for name in normalizers:
        text = _NORMALIZERS[name](text)
    return text


def masked_column(column: pl.Expr, step: Mask, key: str | None) -> pl.Expr:
    hidden = pl.when(column.is_not_null()).then(pl.lit(MASKED))
    if step.policy == "redact":
        return hidden
    text = column.cast(pl.String)
    if step.keep:
        # A value no longer than the part to keep would be shown whole.
        is_long = text.str.len_chars() > step.keep
        return pl.when(is_long).then(MASKED + text.str.tail(step.keep)).otherwise(hidden)
    assert key
    return each_text(text, _keyed_hash(key.encode()))


def each_text(text: pl.Expr, function: Callable[[str], str | None]) -> pl.Expr:
    """Apply Python to every value but NULL, for what Polars cannot do exactly."""

    def batch(values: pl.Series) -> pl.Series:
        if values.null_count() == len(values):
            return values
        results = [None if value is None else function(value) for value in values.to_list()]
        return pl.Series(results, dtype=pl.String)

    return text.map_batches(batch, pl.String, is_elementwise=True)


def _keyed_hash(key: bytes) -> Callable[[str], str]:
    keyed = hmac.new(key, digestmod="sha256")

    def digest(text: str) -> str:
        state = keyed.copy()
        state.update(text.encode())
        return state.hexdigest()

    return digest
