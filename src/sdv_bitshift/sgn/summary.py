"""What changed between the domains, and whether adapting to it helped."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, repr=False)
class AdaptationSummary:
    """What ``adapt`` found."""

    columns: pd.DataFrame
    """Each column's ``Distance`` between the domains, from 0 to 1, and the ``Change`` made."""
    scores: pd.Series
    """Cross-validated R² on the representative rows, of a quick learner trained on the source,
    on the representative rows, on both pooled, and on adapted rows. Classes count as indicators.
    It is empty without a target, or with under ten rows."""
    mixed_share: float
    """The share of sampled rows that mix representative rows. The rest come from the source."""
    dropped_rules: list[str]
    """The links and rules that the representative rows break."""

    @property
    def helped(self) -> bool | None:
        """Whether adapted rows beat the source and the two pooled. None without scores."""
        if self.scores.empty:
            return None
        return bool(self.scores["Adapted"] > self.scores[["Source", "Pooled"]].max())

    def __repr__(self) -> str:
        parts = [self.columns.round(2).to_string()]
        if self.helped is not None:
            verdict = "Adapting helped." if self.helped else "Adapting did not help."
            parts.append(f"{verdict} Cross-validated R², by training rows:")
            parts[-1] += "\n" + self.scores.round(3).to_string()
        parts.append(f"{self.mixed_share:.0%} of sampled rows mix representative rows.")
        parts += [f"Dropped rules: {'; '.join(self.dropped_rules)}"] * bool(self.dropped_rules)
        return "\n\n".join(parts)
