"""Run every search, and settle which links and rules to keep."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import filterfalse

import numpy as np

from sdv_bitshift.arrays import Flags, Ints
from sdv_bitshift.table.codes import join_all
from sdv_bitshift.table.context import Context, find_persistence, find_trends, find_walks
from sdv_bitshift.table.counts import RealRows
from sdv_bitshift.table.formats.format import Format
from sdv_bitshift.table.formulas.arithmetic import Arithmetic
from sdv_bitshift.table.formulas.relations import Relation
from sdv_bitshift.table.rules.calendar import find_clocks, find_dates, find_weekdays
from sdv_bitshift.table.rules.evidence import Evidence
from sdv_bitshift.table.rules.link_search import LinkSearch
from sdv_bitshift.table.rules.links import Determines, Link, find_determined, store_links
from sdv_bitshift.table.rules.missing import find_missing
from sdv_bitshift.table.rules.order import find_orders
from sdv_bitshift.table.rules.rule import Rule

_MIN_ROWS = 50
"""With fewer, no rule is far enough beyond chance."""
# These keep the search to seconds. A rule that so many rows keep holds in the rest.
_MAX_SEARCH_CELLS = 8_000_000
_MAX_SEARCH_ROWS = 500_000


@dataclass
class Findings:
    links: list[tuple[Link, Ints]] = field(default_factory=list)
    """The links to draw from, each with every row's index among its combinations."""
    rules: list[Rule] = field(default_factory=list)
    """What to check in each sampled row."""
    implied: list[Determines] = field(default_factory=list)
    """What the links keep without a check."""
    relations: list[Relation] = field(default_factory=list)


def discover(
    names: list[str],
    formats: list[Format],
    table: RealRows,
    context: Context,
    ignored: Collection[str],
    rng: np.random.Generator,
) -> Findings:
    max_rows = min(_MAX_SEARCH_CELLS // len(names), _MAX_SEARCH_ROWS)
    evidence = Evidence.gather(table, max_rows, rng)
    if len(evidence) < _MIN_ROWS:
        return Findings()
    unmet = set(ignored)

    def is_wanted(rule: Rule) -> bool:
        unmet.discard(rule.name(names))
        return rule.name(names) not in ignored

    own = [column for column in range(len(names)) if column not in context.columns]
    varying = [column for column in own if len(table.tallies[column].values) > 1]
    measures = {
        c: measure
        for c in own + context.sources
        if (measure := formats[c].measure) and table.has_values(c)
    }
    # A constant year still says whether February has 29 days.
    numbers = [column for column in own if measures.get(column) == "number"]
    dates, clocks = find_dates(evidence, numbers), find_clocks(evidence, numbers)
    arithmetic = Arithmetic(evidence, formats, measures, dates, clocks, is_wanted)
    arithmetic.solved.update(context.columns, context.leading)
    # What arithmetic gives is not linked, since a link can only repeat common combinations.
    rules = arithmetic.of_measurements()
    walks = find_walks(evidence, formats, context)  # A link's classes would blur their steps.
    unlinked = arithmetic.solved.union(walks)
    drawn, loops = LinkSearch(evidence, [c for c in varying if c not in unlinked]).run()
    free = set(varying).difference(*drawn)
    of_few = arithmetic.of_few_values(free)
    # As a combination, each day has a profile: a network hardly finds single days in their parts.
    drawn += _coarse_groups(evidence, [{*r.columns} & {*varying} for r in (*of_few, *dates)], free)
    determined = [rule for group in drawn for rule in find_determined(evidence, group)]
    drawn, loops = (
        [group for group in groups if is_wanted(Link(group, 0, np.empty(0)))]
        for groups in (drawn, loops)
    )
    for rule in filterfalse(is_wanted, determined):
        drawn = [
            [column for column in group if column != rule.columns[1]]
            if _is_within(rule, group)
            else group
            for group in drawn
        ]
    drawn = [group for group in drawn if len(group) > 1]
    once = {rule.name(names): rule for rule in determined}.values()
    kept = [rule for rule in once if any(_is_within(rule, group) for group in drawn)]
    searched = {column for column in varying if not walks.get(column)}.difference(*drawn)
    more, relations = arithmetic.inexact(searched, context.foreign_to)
    near = [relation.formula.columns[-1] for relation in relations if not relation.is_tie]
    ties = [relation.formula.columns for relation in relations if relation.is_tie]
    unexplained = set(varying).difference(arithmetic.solved, near, *drawn)
    persistent = find_persistence(evidence, formats, context, unexplained)
    relations += [own for own in persistent if not (own.is_tie and own.formula.columns in ties)]
    checks: list[Rule] = [*find_trends(evidence, context)]
    trends, named = [rule.columns for rule in checks], varying + context.sources
    for measure in sorted(set(measures.values())):
        orders = find_orders(evidence, [c for c in named if measures.get(c) == measure])
        checks += [o for o in orders if set(varying) & {*o.columns} and o.columns not in trends]
    days = find_weekdays(evidence, [column for column in varying if measures.get(column) == "date"])
    missing = [rule for rule in find_missing(evidence, named) if rule.columns[0] in varying]
    checks += [*missing, *dates, *clocks, *days]
    rules += [*of_few, *more, *filter(is_wanted, checks)]
    if unmet:
        warnings.warn(
            f"'ignore_rules' names rules that were not found: {sorted(unmet)}.", stacklevel=2
        )

    lawful = _count_exceptions([*kept, *rules], drawn + loops, table)
    links = store_links(drawn, table, lawful[: len(drawn)], rng)
    for group, rows in zip(loops, lawful[len(drawn) :], strict=True):
        rules += [link for link, _ in store_links([group], table, [rows], rng)]
    return Findings(links, rules, kept, relations)


def _coarse_groups(evidence: Evidence, tied: list[set[int]], free: set[int]) -> list[list[int]]:
    """Columns that rules tie into common combinations, as the indicators of one category."""
    groups: list[set[int]] = []
    for columns in tied:
        touched = [group for group in groups if group & columns]
        groups = [g for g in groups if g not in touched] + [columns.union(*touched)]

    def is_coarse(columns: list[int]) -> bool:
        codes = join_all([evidence.tallies[column].codes for column in columns])
        is_rare = evidence.identities.count(codes) < evidence.least_holders(columns)
        return (
            len(columns) > 1
            and free.issuperset(columns)
            and bool(is_rare[codes].sum() <= evidence.handful)
        )

    return list(filter(is_coarse, map(sorted, groups)))


def _count_exceptions(rules: list[Rule], groups: list[list[int]], table: RealRows) -> list[Flags]:
    """Set each rule's exceptions, and mark the rows that break no rule within each group."""
    lawful = [np.ones(len(table), dtype=bool) for _ in groups]
    for rule in rules:
        holds = rule.holds(table.cells(rule.columns))
        rule.exceptions = int((~holds).sum())
        for group, rows in zip(groups, lawful, strict=True):
            if _is_within(rule, group):
                rows &= holds
    return lawful


def _is_within(rule: Rule, group: list[int]) -> bool:
    return set(rule.columns) <= set(group)
