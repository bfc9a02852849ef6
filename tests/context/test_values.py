import dataclasses
import datetime
import functools
import hashlib
import io
import os
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.display import Image as ShownImage
from matplotlib.figure import Figure
from PIL import Image

from nbprovider import redaction
from nbprovider.context import described as limits
from nbprovider.context import values
from nbprovider.context.files import attach
from nbprovider.context.template import Template
from nbprovider.context.values import describe, register
from nbprovider.errors import InputError

KEY = "sk-canary-0123456789abcdefghij"


@pytest.fixture(autouse=True)
def clean_state(monkeypatch):
    monkeypatch.setattr(values, "_converters", {})
    monkeypatch.setattr(redaction, "_secrets", (KEY,))


def text(value):
    return describe(value, "x").text


def encoded(kind):
    output = io.BytesIO()
    Image.new("RGB", (4, 2), "red").save(output, kind)
    return output.getvalue()


def test_a_string_goes_whole_and_is_never_a_path():
    assert text("a\n" * 500_000) == "a\n" * 500_000
    assert text(__file__) == __file__


def test_scalars_read_as_they_print():
    scalars = [None, True, np.float32(0.1), datetime.date(2020, 1, 2)]
    assert [text(value) for value in scalars] == ["None", "True", "0.1", "2020-01-02"]


@settings(derandomize=True, deadline=None)
@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=9),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(max_size=3), inner),
        max_leaves=10,
    )
)
def test_a_small_container_is_its_repr(value):
    assert text([value]) == repr([value])


def test_records_show_their_fields_but_not_hidden_ones():
    @dataclasses.dataclass
    class Login:
        tags: set
        password: str = dataclasses.field(repr=False)

    class Account(pydantic.BaseModel):
        login: object
        token: pydantic.SecretStr

    account = Account(login=Login({"b", "a"}, "hunter2"), token="hunter2")
    assert text(account) == "Account(login=Login(tags={'a', 'b'}), token=SecretStr('**********'))"
    assert text(namedtuple("Point", "x y")(1, 2)) == "Point(x=1, y=2)"


def test_an_object_with_no_repr_keeps_its_attributes_private():
    class Database:
        def __init__(self):
            self.password = "hunter2"

    described = describe(Database(), "db")
    assert described.text == "<Database object with attributes password>"
    assert "register" in described.note


def test_an_iterator_is_not_consumed():
    numbers = (number for number in range(3))
    with pytest.raises(InputError, match="Make a list of it"):
        text(numbers)
    assert "0x" not in text([numbers])
    assert list(numbers) == [0, 1, 2]


def test_cycles_are_named():
    loop = [1]
    loop.append(loop)
    assert text(loop) == "[1, <the enclosing list>]"


def nested(times, width):
    return functools.reduce(lambda inner, _: [inner] * width, range(times), [])


@pytest.mark.parametrize(
    "make",
    [
        lambda: nested(5_000, 1),
        lambda: nested(40, 40),
        lambda: list(range(200_000)),
        lambda: {"page": "x" * 1_000_000},
        lambda: b"\0" * 1_000_000,
        lambda: np.zeros((3,) * 12),
        lambda: np.array(["x" * 10_000] * 20),
    ],
)
def test_a_huge_value_is_shortened_and_says_so(make):
    described = describe(make(), "x")
    assert len(described.text) < 51_000
    assert described.shortened
    assert "shortened" in described.note or "summarised" in described.note


def test_a_raising_repr_is_a_clear_error():
    class Broken:
        def __repr__(self):
            raise RuntimeError(f"no {KEY}")

    with pytest.raises(InputError, match=r"x \(list\).*RuntimeError: no \[masked\]"):
        text([Broken()])


@pytest.mark.parametrize("padding", [0, 55, 1_325, 33_325])
def test_no_part_of_a_key_survives_a_cut(padding):
    secret = "." * padding + KEY + "." * 60_000
    for value in (secret, [secret], np.array([secret]), pd.Series([secret]), pd.DataFrame({secret: [1]})):
        assert "sk-" not in text(value)


def test_arrays():
    assert "shape (2, 2), float64\n[[0.5, 1.0],\n [2.0, nan]]" in text(np.array([[0.5, 1], [2, np.nan]]))
    assert "min 0, max 9999, mean 4999.5" in text(np.arange(10_000))
    assert "[1, None]" in text(np.ma.array([1, 2], mask=[False, True]))
    assert "['a', 'b']" in text(np.array(["a", "b"]))
    assert "\n7\n" in text(np.array(7))


def test_functions_and_classes_give_their_source():
    @functools.cache
    def double(number):
        return number * 2

    class Shape:
        sides = 3

    assert "@functools.cache\ndef double(number):\n    return number * 2" in text(double)
    assert "class Shape:\n    sides = 3" in text(Shape)
    assert "signature only" in describe(len, "len").note


def test_a_figure_and_its_axes_are_one_image():
    figure = Figure(figsize=(1, 1))
    axes = figure.subplots(1, 2)
    axes[1].plot([1, 2])
    images = {describe(value, "x").attachments for value in (figure, axes, axes[0])}
    ((image,),) = images
    assert Image.open(io.BytesIO(image.data)).format == "PNG"
    assert b"Matplotlib" not in image.data


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK", "F", "LA", "1"])
def test_pil_images_of_any_mode(mode):
    (image,) = describe(Image.new(mode, (4, 2)), "x").attachments
    assert Image.open(io.BytesIO(image.data)).size == (4, 2)


def test_a_photograph_stays_a_jpeg_upright_and_without_metadata():
    exif, output = Image.Exif(), io.BytesIO()
    exif.update({0x0112: 6, 0x013B: "A. Photographer"})
    Image.new("RGB", (4, 2)).save(output, "JPEG", exif=exif)
    (image,) = describe(Image.open(output), "x").attachments
    assert (image.media_type, Image.open(io.BytesIO(image.data)).size) == ("image/jpeg", (2, 4))
    assert b"Photographer" not in image.data


def test_displayable_images_and_images_in_containers():
    assert describe(ShownImage(encoded("PNG")), "x").attachments[0].data == encoded("PNG")
    row = {"id": 1, "before": Image.new("L", (1, 1)), "after": Image.new("L", (2, 2))}
    assert len(describe(row, "row").attachments) == 2


def test_registered_types():
    class Money:
        pass

    class Euros(Money):
        pass

    @register(Money)
    def as_text(money):
        return f"5 {KEY}"

    assert text(Euros()) == "5 [masked]"
    assert text([Euros()]) == "[5 [masked]]"
    register(Money, lambda money: Image.new("L", (1, 1)))
    assert describe(Money(), "x").attachments
    register(pd.DataFrame, lambda frame: frame.head(1))
    assert "1 row ×" in text(pd.DataFrame({"a": [1, 2]}))
    with pytest.raises(InputError, match="class and a function"):
        register(as_text)


def test_the_same_bytes_in_another_process_with_other_settings():
    code = """
import hashlib, sys, numpy as np, pandas as pd
from matplotlib.figure import Figure
from nbprovider.context.values import describe
if sys.argv[1] == "2":
    pd.set_option("display.max_rows", 2, "display.precision", 1, "display.max_colwidth", 5)
    np.set_printoptions(precision=1, threshold=2, linewidth=9, legacy="1.13")
figure = Figure(figsize=(1, 1))
figure.subplots().plot([1, 2])
frame = pd.DataFrame({"a": np.arange(9000) / 7, "b": [{"x", "y", "z"}] * 9000})
mixed = {"a", "b", 1, None, frozenset("abc")}
for value in (mixed, object(), [len, lambda: 0], figure, frame, frame.head(), np.arange(30) / 7):
    described = describe(value, "x")
    print(described.text, [hashlib.sha256(image.data).hexdigest() for image in described.attachments])
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", code, seed], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "PDF"])
def test_a_file_is_known_by_its_content(tmp_path, kind):
    path = tmp_path / "misnamed.txt"
    path.write_bytes(encoded(kind))
    (attachment,) = attach(str(path)).attachments
    assert attachment.media_type.endswith(kind.lower())
    assert attachment.source[1] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert describe(path, "x").attachments == (attachment,)


def test_a_text_file_is_masked_text(tmp_path):
    (tmp_path / "notes.md").write_text(f"é {KEY}\n", encoding="utf-8-sig", newline="")
    assert attach(tmp_path / "notes.md").text == '<file name="notes.md">\né [masked]\n</file>'


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "There is no file"), (b"PK\0\0", "binary"), (b"x" * 101, "limit is")],
)
def test_files_that_cannot_be_sent(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(limits, "SIZE_LIMIT", 100)
    if content:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        attach(tmp_path / "file")


def test_a_referenced_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a regular file"):
        text(tmp_path)


def test_too_many_images_are_refused():
    with pytest.raises(InputError, match="more than 100 images"):
        text([Image.new("L", (1, 1))] * 10_000)


def test_a_mask_is_said_wherever_the_key_was(tmp_path):
    (file := tmp_path / "settings.ini").write_text(KEY)
    in_a_long_cell = pd.DataFrame({"a": [KEY + "." * 60_000]})
    for value in (KEY, {"a": [KEY]}, np.array([KEY]), pd.Series([KEY]), in_a_long_cell, file):
        assert "a key in it was sent as [masked]" in describe(value, "x").note
    assert "a key in it" in attach(file).note
    assert "key" not in describe(["Dear [masked],"], "x").note


@pytest.mark.parametrize(
    ("make", "sent"),
    [
        (lambda texts: texts, "100 of 527 sent"),
        (pd.Series, "10 of 527 rows sent"),
        (np.array, "summarised"),
    ],
)
def test_the_note_says_how_much_went_and_whole_sends_it_all(make, sent):
    texts = [f"{number}: {'word ' * 40}." for number in range(527)]
    (note,) = Template("@docs").fill({"docs": make(texts)}).notes
    assert sent in note and "--whole" in note
    prompt = Template("@docs").fill({"docs": {"inside": make(texts)}}, whole=True)
    assert all(text in prompt.text.text for text in texts)
    assert "--whole" not in prompt.notes[0]


@pytest.mark.parametrize("make", [np.zeros, lambda n: pd.Series(np.zeros(n)), lambda n: ["x" * n] * 20])
def test_whole_refuses_what_no_model_could_read(make):
    with pytest.raises(InputError, match="--whole"):
        describe(make(2_000_000), "x", whole=True)
