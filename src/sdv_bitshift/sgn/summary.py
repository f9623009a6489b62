"""What changed between the domains, and whether adapting to it helped."""

from dataclasses import dataclass

import pandas as pd

_BASELINES = ["Source", "Pooled", "Flagged"]
_CLEAR = 1.645
"""Standard errors by which a score leads by chance one time in twenty."""


@dataclass(frozen=True, repr=False)
class AdaptationSummary:
    """What ``adapt`` found."""

    columns: pd.DataFrame
    """Each column's ``Distance`` between the domains, from 0 to 1, and the ``Change`` made."""
    scores: pd.Series
    """Cross-validated R² on the representative rows, of a quick learner trained on the source,
    on the representative rows, on both pooled, on both with a column for the domain ("Flagged"),
    and on adapted rows. Classes count as indicators. It is empty without a target, or with under
    ten rows."""
    standard_errors: pd.Series
    """Of each score's difference from that of the adapted rows."""
    mixed_share: float
    """The share of sampled rows that mix representative rows. The rest come from the source."""
    dropped_rules: list[str]
    """The links and rules that the representative rows break."""

    @property
    def helped(self) -> bool | None:
        """Whether adapted rows clearly beat the source, the pooled and the flagged rows.

        False if one of those clearly beats them, and None if the rows cannot tell.
        """
        if self.scores.empty:
            return None
        gains = self.scores["Adapted"] - self.scores[_BASELINES]
        margins = _CLEAR * self.standard_errors[_BASELINES]
        if (gains > margins).all():
            return True
        return False if (gains < -margins).any() else None

    def __repr__(self) -> str:
        parts = [self.columns.round(2).to_string()]
        if not self.scores.empty:
            verdict = {
                True: "Adapting helped.",
                False: "Adapting did not help.",
                None: "These rows cannot tell whether adapting helped.",
            }[self.helped]
            table = pd.DataFrame({"R²": self.scores, "Error of the gap": self.standard_errors})
            parts.append(f"{verdict} Cross-validated, by training rows:\n{table.round(3)}")
        parts.append(f"{self.mixed_share:.0%} of sampled rows mix representative rows.")
        parts += [f"Dropped rules: {'; '.join(self.dropped_rules)}"] * bool(self.dropped_rules)
        return "\n\n".join(parts)
