"""Converting and rounding lengths and areas. Answers and exported measurements share these, so they agree."""

import math

import numpy as np

from medvqa.answers.query import DD_PER_UNIT, DISC_AREA_DD2, DISC_AREAS_PER_UNIT, Quantity, Unit
from medvqa.findings import VIEW_PER_MAP

LENGTH_UNITS = tuple(DD_PER_UNIT)
AREA_UNITS = tuple(DISC_AREAS_PER_UNIT)
METRIC_UNITS = (Unit.MICRONS, Unit.MM, Unit.SQUARE_MM)
LENGTH_DECIMALS = {Unit.DD: 2, Unit.MM: 2, Unit.MICRONS: -1}
UNIT_WORDS = {
    Unit.DD: (" disc diameter", " disc diameters"),
    Unit.MICRONS: (" micron", " microns"),
    Unit.MM: (" mm", " mm"),
    Unit.DISC_AREAS: (" disc area", " disc areas"),
    Unit.SQUARE_MM: (" square mm", " square mm"),
    Unit.PERCENT: ("%", "%"),
    None: ("", ""),
}


def in_dd(length: Quantity) -> float:
    assert length.unit is not None
    return length.number * DD_PER_UNIT[length.unit]


def length_in(unit: Unit, dd: float) -> float:
    """Rounded up, so that a lesion said to be 1 DD away is also within 1 DD."""
    decimals = LENGTH_DECIMALS[unit]
    return round(math.ceil(dd / DD_PER_UNIT[unit] * 10**decimals) / 10**decimals, 2)


def area_in(unit: Unit, cells: float, disc_diameter: float) -> float:
    """The area of some cells of a map. `disc_diameter` is in view pixels."""
    return two_figures(cells * (VIEW_PER_MAP / disc_diameter) ** 2 / DISC_AREA_DD2 / DISC_AREAS_PER_UNIT[unit])


def two_figures(number: float) -> float:
    return float(f"{number:.2g}")


def number_text(number: float) -> str:
    """Without an exponent or trailing zeros."""
    return np.format_float_positional(number, precision=4, fractional=number >= 1, trim="-")


def quantity_text(quantity: Quantity) -> str:
    return number_text(quantity.number) + UNIT_WORDS[quantity.unit][quantity.number != 1]


def dd_text(dd: float) -> str:
    return quantity_text(Quantity(length_in(Unit.DD, dd), Unit.DD))
