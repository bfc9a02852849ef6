import pytest

from nbprovider.wire.schemas import closed


@pytest.mark.parametrize(
    ("last", "fits"),
    [({"type": "string"}, True), *(({"$ref": ref}, False) for ref in ("#/$defs/d0", "#", "#/elsewhere"))],
)
def test_a_chain_of_definitions_fits_only_if_it_ends(last, fits):
    links = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(2000)}
    assert (closed({"$ref": "#/$defs/d0", "$defs": links | {"d2000": last}}) is not None) == fits
