"""Run every attack on a sample, and give a verdict."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sdv_bitshift.arrays import Floats, Ints
from sdv_bitshift.evaluation.cells import Cells
from sdv_bitshift.evaluation.privacy.copies import near_copies
from sdv_bitshift.evaluation.privacy.linkage import Linker, Matches, Rows
from sdv_bitshift.evaluation.privacy.population import Population
from sdv_bitshift.evaluation.privacy.risks import Rate, Risk
from sdv_bitshift.evaluation.privacy.values import Exposure, rare_values, singling_out
from sdv_bitshift.evaluation.resemblance import overlap_note

KINDS = ("Near Copies", "Rare Values", "Membership", "Singling Out", "Inference")
CAVEAT = (
    "A pass is no guarantee. It says that these attacks, on these rows, found no more than their "
    "limits allow. Other attacks, more rows or the model itself may reveal more."
)
MIN_ROWS, MIN_CONTROLS = 250, 100
"""Training identities or synthetic rows, and held-out identities. With fewer, 2% of near copies
are too few to tell from chance."""
_LIMIT = 0.05
"""An AUROC of 0.55, or five more right guesses in a hundred."""
_MAX_TARGETS, _MAX_GUESSES = 25_000, 2_500
"""Identities on each side. These give an AUROC to 0.003, and a share of right guesses to 0.01."""
_MAX_SECRETS = 60
_NEAR_GUESS = 0.1
"""In ``Rows.places``: a guessed number is right if it is within five percentiles."""
_UNLIKE = 0.05
"""How much more often rows may have their nearest neighbour in their own table."""


@dataclass(frozen=True)
class Audit:
    risks: dict[str, list[tuple[Risk, str]]]
    """By kind, each with its verdict."""
    rows: pd.DataFrame
    """The synthetic rows at fault."""
    verdict: str
    findings: list[str]
    """A sentence for each kind of risk that fails."""
    notes: list[str]


class PrivacyJudge:
    """Searches the real rows once, and then judges any number of the samples in ``cells``."""

    def __init__(
        self,
        cells: Cells,
        tables: tuple[pd.DataFrame, pd.DataFrame],
        columns: Mapping[str, dict[str, Any]],
        seed: int,
        *,
        sensitive: Sequence[str] | None = None,
        entity_column: str | None = None,
        public: Collection[str] = (),
    ) -> None:
        if unknown := [name for name in sensitive or [] if name not in cells.real]:
            raise ValueError(f"The sensitive columns {unknown} must be neither keys nor PII.")
        if unknown := [name for name in public if name not in columns]:
            raise ValueError(f"The public columns {unknown} are not in the metadata.")
        self._cells, self._seed, self._public = cells, seed, public
        self._overlap = overlap_note(cells)
        self._ids = [name for name, described in columns.items() if described["sdtype"] == "id"]
        rng = np.random.default_rng(seed)
        self._people = people = Population.pool(cells, tables, columns, entity_column, rng)
        self.entity = people.entity
        self._linker = Linker(people.cells, people.categorical, people.owners)
        names = list(people.cells)
        secrets = [n for n in names if n not in public][:_MAX_SECRETS]
        secrets = secrets if sensitive is None else list(sensitive)
        self._secrets = {name: names.index(name) for name in secrets if len(names) > 1}
        # The rows are shuffled, so the first ones are a random choice.
        self._n_probes = min(len(people.owners), 2 * _MAX_TARGETS)
        self._targets = [np.sort(people.first_rows[side])[:_MAX_TARGETS] for side in people.sides]

    def judge(self, index: int, sample: pd.DataFrame) -> Audit:
        """``sample`` is the table that ``cells.synthetic[index]`` was read from."""
        people, synthetic = self._people, self._cells.synthetic[index]
        positions, rng = self._cells.positions[2 + index], np.random.default_rng(self._seed)
        doubts = self._doubts(len(synthetic))
        if not all(map(len, self._targets)):
            return Audit({}, _rows_at_fault([]), "unsure", [], doubts)
        made, raw = self._linker.read(synthetic), sample.filter(people.raw.columns).take(positions)
        rare = rare_values(people, synthetic, raw, self._public, self._ids)
        singled = singling_out(people, synthetic, rng)
        matches = self._linker.nearest(made, self._linker.real, people.owners)
        first = self._neighbours.select(slice(self._n_probes))
        copies = near_copies(people, synthetic, matches, first)
        exposures = {"Near Copies": copies, "Rare Values": rare, "Singling Out": singled}
        risks = {kind: [exposure.risk for exposure in found] for kind, found in exposures.items()}
        risks |= {
            "Membership": self._membership(made, rare, singled),
            "Inference": self._inference(made),
        }
        judged = {
            kind: [(r, self._verdict(r, bool(doubts))) for r in found]
            for kind, found in risks.items()
        }
        faults = [
            (
                kind,
                exposure.risk.columns,
                positions[exposure.pairs[0]],
                people.positions[exposure.pairs[1]],
            )
            for kind, found in exposures.items()
            for exposure in found
            if self._verdict(exposure.risk, False) == "fail"
        ]
        findings = [
            _finding(kind, failed)
            for kind, found in risks.items()
            if (failed := [risk for risk in found if self._verdict(risk, False) == "fail"])
        ]
        verdict = worst_verdict([v for found in judged.values() for _, v in found])
        if self._are_unlike:
            doubts.append(
                "The held-out rows differ from the training rows, as later ones do, so they are a "
                "poor control: only copies and rare categories can fail. Hold rows out at random."
            )
        return Audit(judged, _rows_at_fault(faults), verdict, findings, doubts)

    def _verdict(self, risk: Risk, is_in_doubt: bool) -> str:
        if risk.is_found:
            return "unsure" if risk.needs_like_rows and self._are_unlike else "fail"
        return "unsure" if is_in_doubt else "pass"

    def _doubts(self, n_synthetic: int) -> list[str]:
        """The reasons why finding nothing would not be a pass."""
        n_members, n_controls = (int(side.sum()) for side in self._people.sides)
        doubts = []
        if min(n_members, n_synthetic) < MIN_ROWS or n_controls < MIN_CONTROLS:
            doubts.append(
                f"The rows are too few to pass: {n_members:,} training identities, {n_controls:,} "
                f"held-out ones and {n_synthetic:,} synthetic rows, where it takes {MIN_ROWS}, "
                f"{MIN_CONTROLS} and {MIN_ROWS}."
            )
        if self._overlap:
            doubts.append(self._overlap)
        if self._people.is_split:
            doubts.append(
                f"Training and held-out rows share values of {self._people.entity!r}, so a leak "
                "about those people would go unseen. Hold out whole groups of that column."
            )
        return doubts

    @cached_property
    def _neighbours(self) -> Matches:
        """Of the first real rows, and then of the targets, among the other identities."""
        owners, real = self._people.owners, self._linker.real
        rows = np.concatenate([np.arange(self._n_probes), *self._targets])
        distinct, places = np.unique(rows, return_inverse=True)
        found = self._linker.nearest(real.select(distinct), real, owners, owners[distinct])
        return found.select(places)

    def _of_targets(self, values: np.ndarray) -> list[np.ndarray]:
        """The last of these values, for the training targets and for the held-out ones."""
        n_members, n_controls = map(len, self._targets)
        return np.split(values[-n_members - n_controls :], [n_members])

    @cached_property
    def _are_unlike(self) -> bool:
        """Whether training rows have a training row for a neighbour more often than others do."""
        sides = self._of_targets(self._people.is_training[self._neighbours.rows])
        rates = (Rate(float(side.mean()), len(side) / 2) for side in sides)  # Neighbours pair up.
        return Risk.of_rates("", next(rates), next(rates), _UNLIKE, 1).is_found

    def _membership(self, made: Rows, rare: list[Exposure], singled: list[Exposure]) -> list[Risk]:
        """Tell training identities from held-out ones by how near the sample comes to each."""
        probes = self._linker.real.select(np.concatenate(self._targets))
        nearest = self._linker.nearest(probes, made, np.arange(made.places.shape[1]))
        # A person in a crowd has near rows in any sample, so real neighbours set the scale.
        usual = np.concatenate(self._of_targets(self._neighbours.similarities))
        scores = {"Nearness": self._of_targets(nearest.similarities - usual)}
        for attack, exposures in {"Rare values": rare, "Rare combinations": singled}.items():
            if exposures:
                evidence: Floats = np.sum([exposure.evidence for exposure in exposures], axis=0)
                scores[attack] = [evidence[side] for side in self._people.sides]
        return [
            Risk.of_scores(attack, members, others, _LIMIT, len(scores))
            for attack, (members, others) in scores.items()
        ]

    def _inference(self, made: Rows) -> list[Risk]:
        """Guess a person's value from the synthetic row that is nearest in all other columns."""
        sides = [targets[:_MAX_GUESSES] for targets in self._targets]
        probes = self._linker.real.select(np.concatenate(sides))
        nearest = self._linker.nearest_without(probes, made, list(self._secrets.values()))
        risks = []
        for (name, column), rows in zip(self._secrets.items(), nearest, strict=True):
            is_right = np.abs(made.places[column, rows] - probes.places[column]) <= _NEAR_GUESS
            training, control = (
                Rate(float(side.mean()), len(side)) for side in np.split(is_right, [len(sides[0])])
            )
            risk = Risk.of_rates(name, training, control, _LIMIT, len(self._secrets))
            risks.append(replace(risk, columns=(name,)))
        return risks


def worst_verdict(verdicts: Collection[str]) -> str:
    return next((verdict for verdict in ("fail", "unsure") if verdict in verdicts), "pass")


def _finding(kind: str, failed: list[Risk]) -> str:
    worst = max(failed, key=lambda risk: risk.low)
    names = [name for risk in sorted(failed, key=lambda r: -r.low) for name in risk.columns]
    columns = ", ".join(map(repr, list(dict.fromkeys(names))[:3]))
    shares = f"{worst.training:.1%}, against {worst.control:.1%} for unseen people"
    return {
        "Near Copies": f"Rows are near copies of training rows: {shares}.",
        "Rare Values": f"Values that one person holds reappear in {columns}: {shares}.",
        "Singling Out": f"Combinations that fit one person reappear, as of {columns}: {shares}.",
        "Membership": f"Training rows can be told from unseen ones: AUROC {worst.training:.2f}.",
        "Inference": f"People's {columns} can be guessed from the rest: {shares}.",
    }[kind]


def _rows_at_fault(faults: list[tuple[str, tuple[str, ...], Ints, Ints]]) -> pd.DataFrame:
    titles = ["Property", "Columns", "Synthetic Row", "Real Row"]
    frames = [
        pd.DataFrame(dict(zip(titles, [kind, ", ".join(columns), *rows], strict=True)))
        for kind, columns, *rows in faults
    ]
    if not frames:
        return pd.DataFrame(columns=titles)
    rows = pd.concat(frames).drop_duplicates(["Property", "Synthetic Row"])
    return rows.reset_index(drop=True)
