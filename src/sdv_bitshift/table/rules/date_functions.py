"""Functions of dates, which are days since 1970. A gap stays a gap."""

import numpy as np

from sdv_bitshift.arrays import Floats

_THURSDAY = 3
"""The weekday of day 0."""
_LAST = 31


def months(days: Floats) -> Floats:
    """Whole months since 1970."""
    dates = np.floor(np.nan_to_num(days).clip(-1e8, 1e8)).astype("datetime64[D]")
    return np.where(np.isnan(days), np.nan, dates.astype("datetime64[M]").astype(np.int64))


def first_day(n_months: Floats) -> Floats:
    dates = np.nan_to_num(n_months).clip(-1e6, 1e6).astype(np.int64).astype("datetime64[M]")
    return np.where(np.isnan(n_months), np.nan, dates.astype("datetime64[D]").astype(np.int64))


def month_end(days: Floats) -> Floats:
    return first_day(months(days) + 1) - 1


def day(days: Floats) -> Floats:
    return np.floor(days) - first_day(months(days)) + 1


def day_or_end(days: Floats) -> Floats:
    """The last day of any month counts as the 31st."""
    return np.where(np.floor(days) == month_end(days), _LAST, day(days))


def weekday(days: Floats) -> Floats:
    return (np.floor(days) + _THURSDAY) % 7


def workday(days: Floats) -> Floats:
    """As ``day_or_end``, but counting only Mondays to Fridays. A weekend is 0."""

    def before(dates: Floats) -> Floats:
        return (np.floor(dates) + _THURSDAY) // 7 * 5 + weekday(dates).clip(max=5)

    is_last = before(days + 1) == before(month_end(days) + 1)
    numbers = np.where(is_last, _LAST, before(days + 1) - before(first_day(months(days))))
    return numbers * (weekday(days) < 5)


def time(days: Floats) -> Floats:
    """Minutes since midnight. A float holds days to about a microsecond, so round that away."""
    return (days % 1 * 86_400).round(4) / 60


def decimal_year(days: Floats) -> Floats:
    years = months(days) // 12
    start, end = first_day(12 * years), first_day(12 * years + 12)
    return 1970 + years + (days - start) / (end - start)


def months_between(start: Floats, end: Floats) -> Floats:
    return months(end) - months(start) - (day(end) < day(start))


def add_months(days: Floats, n_months: Floats) -> Floats:
    """A day that the month lacks becomes its last."""
    first = first_day(months(days) + n_months)
    return np.minimum(first + day(days) - 1, month_end(first)) + days % 1
