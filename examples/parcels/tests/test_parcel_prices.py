import pytest
from parcels.invoice import invoice, total
from parcels.quote import quote
from parcels.weight import Parcel
from parcels.zones import ZONES, zone_of

COUNTRIES = [country for zone in ZONES for country in zone.countries]


@pytest.mark.parametrize(("grams", "units"), [(1, 1), (499, 1), (500, 1), (501, 2), (1_200, 3), (29_900, 60)])
def test_weight_is_rounded_up(grams, units):
    assert Parcel(grams).units == units


def test_a_light_box_is_charged_by_volume():
    assert Parcel(300, 40, 30, 20).units == 10


@pytest.mark.parametrize("country", COUNTRIES)
@pytest.mark.parametrize("grams", [250, 1_250, 9_750, 24_250])
def test_heavier_costs_more(country, grams):
    assert quote(Parcel(grams + 500), country).total > quote(Parcel(grams), country).total


@pytest.mark.parametrize("country", COUNTRIES)
def test_fuel_is_not_charged_on_bulk(country):
    plain, bulky = (quote(Parcel(9_750, length), country) for length in (120, 121))
    assert bulky.total - plain.total == 1_500


def test_country_codes_in_lower_case():
    assert zone_of("fr").name == "near"


def test_an_island_costs_more():
    assert quote(Parcel(250), "DE", "25980").total > quote(Parcel(250), "DE", "10115").total


@pytest.mark.parametrize(("count", "cents"), [(1, 529), (19, 10_051), (20, 10_051)])
def test_discount(count, cents):
    assert total({f"P{number}": quote(Parcel(250), "DE") for number in range(count)}) == cents


def test_invoice_ends_with_the_total():
    assert invoice({"P1": quote(Parcel(250), "DE")}).split()[-3:] == ["Total", "5.29", "EUR"]
