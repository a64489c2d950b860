import pytest
from expecttest import assert_expected_inline

from tools.codegen import emit, schemas, table

OPERATORS = schemas.load()


def family(text):
    [only] = table.load(f"sample: {text}", OPERATORS)
    return only


def test_a_pointwise_row_brings_every_form():
    assert_expected_inline(
        emit.registrations(family("{pointwise: {add.out: {code: self + alpha * other}}}")), """"""
    )


def test_a_kernel_brings_its_out_form():
    assert_expected_inline(emit.registrations(family("{kernels: [index_select]}")), """""")


def test_declarations():
    assert_expected_inline(
        emit.declarations(family("{kernels: [mm.out, gelu.out, resize_]}")), """"""
    )


@pytest.mark.parametrize(
    "text, complaint",
    [
        (
            "{kernels: [addmm.uot]}",
            "the installed torch has no operator addmm.uot; is it addmm.out?",
        ),
        ("{kernels: [mm]}", "mm is generated from mm.out: list that instead"),
        ("{kernels: [dot, dot]}", "dot is in the table twice"),
        ("{inherited: [dot]}", "torch has no device-neutral function for dot to inherit"),
        ("{kernel: [dot]}", "sample: a family has no section 'kernel'"),
        ("{pointwise: {neg.out: {float: x}}}", "neg.out: a row has no field 'float'"),
        (
            "{pointwise: {abs.out: {code: x}}}",
            "abs.out builds no TensorIterator, so its row needs a stub",
        ),
    ],
)
def test_a_wrong_entry_fails_by_name(text, complaint):
    with pytest.raises(table.TableError) as raised:
        family(text)
    assert str(raised.value) == complaint
