import io
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

from kitlib.draw import Panel, as_html, as_png, as_text, colours, number

DTYPES = [bool, np.uint8, np.int64, np.float16, ml_dtypes.bfloat16, np.float64, np.complex64]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (3,), (0,), (2, 0, 3), (2, 3), (2, 1, 2, 2, 3)])
def test_every_rank_and_dtype_draws_each_cell_once(shape, dtype):
    array = np.ones(shape, dtype)
    panels = [Panel("a", array, marked=np.ones(shape, bool))]
    entry = f"[{number(np.ones((), dtype))}]"
    assert as_text(panels).count(entry) == as_html(panels).count(entry) == array.size
    assert Image.open(io.BytesIO(as_png(panels))).format == "PNG"


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_nan_and_infinity_do_not_flatten_the_colours(dtype):
    panel = Panel("a", np.array([np.nan, np.inf, -np.inf, -2, 1], dtype))
    assert as_text([panel]).splitlines()[-1].split() == ["|", "nan", "inf", "-inf", "-2", "1"]
    assert panel.colour_scale() == 2
    assert colours(1, 2)[0] in as_html([panel])


def test_a_large_array_is_cropped_round_the_marked_cell():
    array = np.arange(2 * 40 * 50 * 9).reshape(2, 40, 50, 9)
    text = as_text([Panel("a", array, marked=array == array[1, 39, 20, 7], axes="NHWC")])
    assert f"[{array[1, 39, 20, 7]}]" in text
    assert "showing [1:2, 32:40, 16:24, 5:9]" in text
    assert "image 1, channel 7" in text


def test_both_layouts_give_the_same_planes():
    x = np.arange(24).reshape(1, 2, 4, 3)
    last = Panel("x", x, axes="NHWC")
    first = Panel("x", x.transpose(0, 3, 1, 2), axes="NCHW")
    assert list(last.planes()) == list(first.planes())


def test_panels_wrap_at_the_width():
    text = as_text([Panel(name, np.eye(4)) for name in "abc"], width=40)
    assert max(map(len, text.splitlines())) <= 40
    assert text.count("\n\n") == 1


def test_a_title_stays_text():
    assert "<script>" not in as_html([Panel("<script>", [1])])


def test_a_mask_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"marked has shape \(3,\)"):
        Panel("a", [1, 2], marked=[True, False, True])


def test_importing_loads_no_picture_library():
    code = "import sys, kitlib.draw; assert not {'matplotlib', 'PIL'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
