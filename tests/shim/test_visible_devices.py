import pytest
from helpers import run_code

TWO = {
    "POCL_DEVICES": "basic pthread",
    "OCL_ICD_VENDORS": None,
    "TORCH_OCL_DEVICES": "portable",
    "TORCH_OCL_SHIM": None,
}


@pytest.mark.parametrize(
    "visible, names", [("", ""), ("-1", ""), (" 1, 0", "pthread basic"), ("1,7,0", "pthread")]
)
def test_the_variable_chooses_and_orders(visible, names):
    code = f"""
        import os
        assert torch.ocl.device_count() == 2
        torch_ocl.shim.enable()
        os.environ["CUDA_VISIBLE_DEVICES"] = {visible!r}
        print(*(torch.cuda.get_device_name(i).split("-")[0] for i in range(torch.cuda.device_count())))
    """
    assert run_code(code, CUDA_VISIBLE_DEVICES="0", **TWO) == f"{names}\n"


@pytest.mark.parametrize(
    "first, cause", [("", "must list indices below 2"), ("torch.ocl.init()", "OpenCL has started")]
)
def test_what_cannot_be_honoured_is_an_error(first, cause):
    code = f"""
        {first}
        try:
            torch_ocl.shim.enable(), torch.ones(1, device="cuda")
        except RuntimeError as error:
            print(error)
    """
    assert cause in run_code(code, CUDA_VISIBLE_DEVICES="GPU-8932f937", **TWO)
