import pickle
from functools import cached_property

import pytest
from pydantic import PrivateAttr, ValidationError

from opsgym import Record


class Parcel(Record):
    weight: int
    label: str = ""
    fragile: bool = False
    _scans: int = PrivateAttr(0)

    @cached_property
    def postage(self):
        return 2 * self.weight


def test_a_replaced_record_is_what_pydantics_own_copy_would_be():
    parcel = Parcel(weight=1)
    twin = parcel.replace(label="glass")
    assert twin.__getstate__() == parcel.model_copy(update={"label": "glass"}).__getstate__()
    assert pickle.loads(pickle.dumps(twin)) == twin == Parcel(weight=1, label="glass")
    with pytest.raises(ValidationError, match="frozen"):
        twin.weight = 2
    twin._scans = 1
    assert (parcel, parcel.model_fields_set) == (Parcel(weight=1), {"weight"})


def test_a_cached_property_is_worked_out_again():
    parcel = Parcel(weight=1)
    assert (parcel.postage, parcel.replace(weight=5).postage) == (2, 10)


def test_a_misspelt_field_is_refused():
    with pytest.raises(TypeError, match="Parcel has no field 'wieght'"):
        Parcel(weight=1).replace(wieght=2)
