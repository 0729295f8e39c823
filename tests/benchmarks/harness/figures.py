"""What a benchmark returns. Each benchmark is a module with `run(work)`, which gives Figures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """labdeck beside a baseline, both measured in the same run."""

    measure: str
    unit: str
    labdeck: float
    baseline_name: str
    baseline: float
    at_most: float | None = None
    """The target for the ratio; None where the figure is only reported."""
    case: str = ""
    """Figures that differ only in this share a row, which gives their range."""

    @property
    def ratio(self):
        return self.labdeck / self.baseline

    @property
    def met(self):
        return self.at_most is None or self.ratio <= self.at_most
