"""When each row happens. A parent draws its history's ends, and a small model the gaps between.

Times come before all other columns. So they never run backwards or drift out of range, and a row
is told how long ago the last one was, and how soon the next one comes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sdv_bitshift.arrays import Flags, Floats, Ints
from sdv_bitshift.masked.model import MaskedModel
from sdv_bitshift.related.clock import TYPICAL_SHARE, Clock
from sdv_bitshift.related.drawing import Sampler, context_of, draw
from sdv_bitshift.related.histories import Histories
from sdv_bitshift.related.inputs import GAP_RATIO
from sdv_bitshift.related.training import Trainer
from sdv_bitshift.related.values import Columns, Values, counted, filled, labels, through, whole
from sdv_bitshift.related.walk import walk
from sdv_bitshift.saving.plain import Saved
from sdv_bitshift.table.counts import MIN_IDENTITIES, Tally
from sdv_bitshift.table.fields.field import Column
from sdv_bitshift.table.fields.number_codec import NumberCodec
from sdv_bitshift.table.rules.terms import FUNCTIONS

_PIECE_GAPS = 128
"""A longer history is cut into pieces whose ends are fixed first, and filled side by side."""
_MAX_GAP_RATIO = 6
"""A change over a much shorter gap is mostly noise, and says little of the next."""


@dataclass(frozen=True)
class Spans:
    """For each history, in ticks."""

    first: Floats
    length: Floats
    is_regular: Flags


@dataclass(eq=False)
class Timeline(Saved, kind="timeline"):
    column: Column
    title: str
    """The column's name among those of the parent."""
    clock: Clock
    least_gap: int
    typical_gap: int
    """0 if there is none."""
    mean_gap: float
    gaps: MaskedModel | None = None

    @classmethod
    def learn(cls, column: Column, title: str, tally: Tally, histories: Histories) -> Self:
        clock = Clock.learn(tally, column.format.measure, histories)
        gaps = clock.gaps(tally.cells, histories)[histories.place > 0]
        sizes, counts = np.unique(gaps if len(gaps) else [1], return_counts=True)
        typical = sizes[counts.argmax()] * (counts.max() >= TYPICAL_SHARE * len(gaps))
        mean = float(f"{np.average(sizes, weights=counts):.2g}")
        return cls(column, title, clock, int(sizes[0] > 0), int(typical), mean)

    def summarise(self, times: Values, histories: Histories) -> Columns:
        """What a parent is to know of its history. Only a regular one has a step."""
        gaps = self.clock.gaps(times.at(), histories)
        length, n_gaps = histories.totals(np.nan_to_num(gaps)), histories.counts - 1
        has_step = self._are_regular(gaps, histories) & (n_gaps > 1)
        step = np.where(has_step, histories.last(gaps), np.nan)
        ends = {"first": histories.first(times.at()), "last": histories.last(times.at())}
        found = {
            part: Values(cells, times.format, is_public=times.is_public)
            for part, cells in ends.items()
        }
        if self.typical_gap:
            found["delay"] = whole(np.where(n_gaps < 0, np.nan, length - n_gaps * self.typical_gap))
            # Only then is the last time a sum of the others, which the parent's model can keep.
            if not self.clock.is_linear:
                del found["last"]
            # Counted in a survey's waves, it is a sum again. Many histories end with the last one.
            if len(self.clock.grid):
                found["first_wave"] = counted(self.clock.ticks(ends["first"]))
                found["last_wave"] = counted(self.clock.ticks(ends["last"]))
        found["step"] = counted(step)
        return {self._name(part): values for part, values in found.items()}

    def fit_gaps(
        self,
        times: Floats,
        histories: Histories,
        inherited: Columns,
        owners: list[Ints],
        trainer: Trainer,
    ) -> None:
        gaps = self.clock.gaps(times, histories)
        rows, pieces = _pieces(histories, ~self._are_regular(gaps, histories))
        gaps, drawn = gaps[rows], np.flatnonzero(pieces.left > 0)
        owners = [owner[rows] for owner in owners]
        if len(np.unique(histories.of_row[rows[drawn]])) < MIN_IDENTITIES:
            return
        remaining = pieces.totals(gaps)[pieces.of_row] - pieces.running_totals(gaps) + gaps
        inputs = self._gap_inputs(self.clock.ticks(times[rows - 1]), remaining, pieces.left)
        inputs["place()"] = whole(histories.place[rows])
        self.gaps = trainer.briefly().fit(
            {"gap": whole(gaps)}, inputs, through(inherited, rows), pieces, owners, drawn
        )

    def plan(self, parent: Columns, counts: Ints, rng: np.random.Generator) -> tuple[Spans, Ints]:
        """The spans that the parents drew, and their counts less any rows beyond the last time."""
        parts = {
            part: parent[name].at() if (name := self._name(part)) in parent else counts * np.nan
            for part in ("first", "last", "delay", "step")
        }
        first = self.clock.ticks(self.column.round(filled(parts["first"], self.column.codec, rng)))
        room, step = np.floor(self._ends()[1] - first + 1e-6).clip(min=0), parts["step"]
        is_regular = (step >= self.least_gap) & (counts > 1)
        least = np.where(is_regular, step, self.least_gap)
        counts = np.where(least > 0, np.minimum(counts, room // least.clip(min=1) + 1), counts)
        n_gaps = (counts - 1).clip(min=0)
        if self.typical_gap:
            length = n_gaps * self.typical_gap + parts["delay"]
        else:
            length = self.clock.ticks(parts["last"]) - first
        length = np.where(np.isnan(length), n_gaps * self.mean_gap, length).round()
        length = np.where(
            is_regular, n_gaps * step, length.clip(n_gaps * least, room * (n_gaps > 0))
        )
        return Spans(first, length, is_regular), counts.astype(np.int64)

    def stretch(self, spans: Spans, counts: Ints, wanted: Ints) -> Spans:
        """The spans of histories that go on at their own pace until they have ``wanted`` rows."""
        pace = np.where(counts > 1, spans.length / (counts - 1).clip(min=1), self.mean_gap)
        pace = np.where((counts <= 1) & (self.typical_gap > 0), self.typical_gap, pace)
        length = (pace.clip(min=self.least_gap) * (wanted - 1).clip(min=0)).round()
        bottom, top = self._ends()
        # It starts earlier, as far as that keeps it within the table's times.
        excess = np.ceil(spans.first + length - top - 1e-6).clip(min=0)
        first = spans.first - np.minimum(excess, np.floor(spans.first - bottom).clip(min=0))
        return Spans(first, length, spans.is_regular)

    def resume(
        self, times: Floats, past: Histories, n_rows: int, rng: np.random.Generator
    ) -> Spans:
        """From each history's last time, as far as ``n_rows`` of its own gaps reach."""
        gaps = self.clock.gaps(times, past)
        picks = rng.random((len(past.counts), n_rows)) * (past.counts[:, None] - 1)
        own = np.append(gaps, np.nan)[past.starts[:, None] + 1 + picks.astype(np.int64)]
        own = np.where(np.isnan(own), self.typical_gap or self.mean_gap, own)
        is_regular = self._are_regular(gaps, past) & (past.counts > 2)
        length = own.clip(min=self.least_gap).sum(axis=1).round()
        return Spans(self.clock.ticks(past.last(times)), length, is_regular)

    def draw(
        self, spans: Spans, histories: Histories, inherited: Columns, sampler: Sampler
    ) -> Floats:
        """Each row's time."""
        first, along = spans.first[histories.of_row], _progress(histories)
        ticks = first + (spans.length[histories.of_row] * along).round()
        rows, pieces = _pieces(histories, ~spans.is_regular)
        if self.gaps and len(rows):
            if not self.typical_gap:
                ticks[rows] = self._by_density(spans, histories, rows)
            starts, ends = ticks[rows[pieces.starts] - 1], pieces.last(ticks[rows])
            inputs = through(inherited, rows) | {"place()": whole(histories.place[rows])}
            gaps = self._draw_gaps(starts, ends, pieces, inputs, sampler)
            ticks[rows] = starts[pieces.of_row] + pieces.running_totals(gaps)
        times = self.clock.times(ticks)
        if self.least_gap and len(self.clock.week):
            times = _apart(times, histories, self.clock.resolution)
        return self.column.round(times)

    def inputs(self, times: Floats, histories: Histories) -> Columns:
        """What a row is told of its time."""
        name, gaps = self.column.name, histories.changes(times).round(9)
        ratios = np.nan_to_num(
            gaps / np.where(np.roll(gaps, 1) > 0, np.roll(gaps, 1), np.nan), nan=1
        )
        found = {
            GAP_RATIO: Values(ratios.clip(max=_MAX_GAP_RATIO).round(6)),
            name: Values(times, self.column.format, is_source=True),
            f"gap({name})": Values(gaps, is_source=True),
            f"next_gap({name})": Values(np.roll(gaps, -1)),
            f"elapsed({name})": Values((times - histories.first(times)[histories.of_row]).round(9)),
            f"remaining({name})": Values(
                (histories.last(times)[histories.of_row] - times).round(9)
            ),
        }
        return found | self._calendar(times)

    def _calendar(self, times: Floats) -> Columns:
        if self.column.format.measure != "date":
            return {}
        name = self.column.name
        found = {f"{part}({name})": labels(FUNCTIONS[part](times)) for part in ("weekday", "month")}
        return found | {f"time_of_day({name})": Values(FUNCTIONS["time"](times))}

    def _draw_gaps(
        self, starts: Floats, ends: Floats, pieces: Histories, inputs: Columns, sampler: Sampler
    ) -> Floats:
        model, remaining = self.gaps, (ends - starts).round()
        assert model is not None

        def step(rows: Ints, memory: Floats) -> Floats:
            own, left = pieces.of_row[rows], pieces.left[rows]
            gaps = remaining[own] - left * self.least_gap
            if len(at := np.flatnonzero((left > 0) & (gaps > self.least_gap))):
                most, index = gaps[at], np.arange(len(at))
                told = self._gap_inputs(
                    ends[own[at]] - remaining[own[at]], remaining[own[at]], left[at]
                )
                given = context_of(model, index, memory[:, :, at], through(inputs, rows[at]) | told)
                drawn, _ = draw(
                    model, index, given, sampler, [lambda i, new: new[0] <= most[i]], n_rounds=2
                )
                gaps[at] = np.nan_to_num(drawn[0]).round().clip(self.least_gap, most)
            remaining[own] -= gaps
            return gaps[None]

        return walk(pieces, 1, step)[0]

    def _gap_inputs(self, before: Floats, remaining: Floats, left: Ints) -> Columns:
        times = self.clock.times(before)
        found = {
            "time": Values(times),
            "rows_left()": whole(left),
            "pace": Values(remaining / (left + 1), is_source=True),
            "delay": whole(remaining - (left + 1) * self.typical_gap),
        }
        return found | self._calendar(times)

    def _by_density(self, spans: Spans, histories: Histories, rows: Ints) -> Floats:
        """Ticks for these rows that crowd where the whole table's times do."""
        codec, own = self.column.codec, histories.of_row[rows]
        assert isinstance(codec, NumberCodec)
        first, length, along = spans.first[own], spans.length[own], _progress(histories)[rows]
        knots = self.clock.ticks(np.append(codec.lows[0], codec.highs))
        # With a little of an even spread, the map still rises beyond the table's last time.
        knots = np.append(knots, max(knots[-1], (first + length).max()) + 1)
        ranks = np.append(0, np.append(codec.weights, 0).cumsum()) / codec.weights.sum()
        ranks += (knots - knots[0]) / np.ptp(knots) / 10
        low, high = (np.interp(end, knots, ranks) for end in (first, first + length))
        reached = np.interp(low + along * (high - low), ranks, knots) - first
        shares = np.where(along == 1, 1, (reached / length.clip(min=1)).clip(0, 1))
        slack = length - (histories.counts[own] - 1) * self.least_gap
        return first + histories.place[rows] * self.least_gap + (slack * shares).round()

    def _ends(self) -> Floats:
        codec = self.column.codec
        assert isinstance(codec, NumberCodec)
        return self.clock.ticks(self.column.round(np.array([codec.lows[0], codec.highs[-1]])))

    def _name(self, part: str) -> str:
        return f"{part}({self.title})"

    @staticmethod
    def _are_regular(gaps: Floats, histories: Histories) -> Flags:
        return histories.totals(np.abs(histories.changes(gaps)) > 0) == 0


def _progress(histories: Histories) -> Floats:
    return histories.place / (histories.place + histories.left).clip(min=1)


def _pieces(histories: Histories, chosen: Flags) -> tuple[Ints, Histories]:
    """The rows of the chosen histories that have a gap, and those rows as pieces."""
    rows = np.flatnonzero(chosen[histories.of_row] & (histories.place > 0))
    heads = np.flatnonzero((histories.place[rows] - 1) % _PIECE_GAPS == 0)
    return rows, Histories(np.diff(heads, append=len(rows)))


def _apart(times: Floats, histories: Histories, resolution: float) -> Floats:
    """In a busy hour, several ticks round to one time. Move the later ones on."""
    rows = np.flatnonzero(histories.changes(times) < resolution / 2)
    while len(rows):
        times[rows] = times[rows - 1] + resolution
        rows = np.union1d(rows, rows[histories.left[rows] > 0] + 1)
        rows = rows[times[rows] - times[rows - 1] < resolution / 2]
    return times
