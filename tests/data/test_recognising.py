import pytest

from awe_spec.data.catalogue.recognising import catalogue_name
from awe_spec.data.folders import subfolders
from awe_spec.data.split_file import read_split_file

EUROSAT_FOLDERS = [
    *("AnnualCrop", "Forest", "HerbaceousVegetation", "Highway", "Industrial"),
    *("Pasture", "PermanentCrop", "Residential", "River", "SeaLake"),
]


def test_by_name_or_by_classes():
    assert catalogue_name("dtd", ["a", "b"]) == "dtd"
    assert catalogue_name("tiles", EUROSAT_FOLDERS) == "eurosat"
    assert catalogue_name("tiles", ["sea_lake", *EUROSAT_FOLDERS[:-1]]) == "eurosat"
    assert catalogue_name("tiles", ["Desert", *EUROSAT_FOLDERS[:-1]]) is None


@pytest.mark.real_data
def test_the_real_eurosat(data_root):
    listing = read_split_file(data_root / "eurosat/split_zhou_EuroSAT.json", data_root / "eurosat/2750")
    assert (
        catalogue_name("x", listing.classes) == catalogue_name("x", subfolders(listing.folder)) == "eurosat"
    )
