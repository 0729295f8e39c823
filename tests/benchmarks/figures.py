"""What a benchmark returns. Each module here has `run(work)`, which gives Figures."""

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

    @property
    def ratio(self):
        return self.labdeck / self.baseline

    @property
    def met(self):
        return self.at_most is None or self.ratio <= self.at_most
