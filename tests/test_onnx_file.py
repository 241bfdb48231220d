import json

import numpy as np
import onnx
import onnx.parser
import pytest
from encoder_inputs import encode, identity, png

from tagmine.store.errors import InputError

COLOURS = np.array([[255, 0, 51], [0, 102, 204], [9, 9, 9]])
FILES = [png(np.tile(colour, (50, 70, 1))) for colour in COLOURS]
STANDARD = (COLOURS / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
MEAN = "y = ReduceMean <axes = [2, 3], keepdims = 0> (x)"


def network(folder, text):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> network {text}')
    onnx.save(model, folder / "net.onnx")
    return str(folder / "net.onnx")


@pytest.mark.parametrize(
    "text",
    [
        f"(float[N, 3, H, W] x) => (float[N, 3] y) {{ {MEAN} }}",
        f"(float[2, 3, 40, 60] x) => (float[2, 3] y) {{ {MEAN} }}",
        f"(float16[1, 3, 4, 4] x) => (float16[1, 3] y) {{ {MEAN} }}",
        "(float[N, 32, 32, 3] x) => (float[N, 3] y) { y = ReduceMean <axes = [1, 2], keepdims = 0> (x) }",
        "(float[N, 3, 32, 32] x) => (float[N, 3, 32, 32] y) { y = Identity (x) }",
        "(float[N, 32, 32, 3] x) => (float[N, 32, 3] y) { y = ReduceMean <axes = [1], keepdims = 0> (x) }",
        f"(float[N, 3, 32, 32] x) => (float[N, 3, 32, 32] z, float[N, 3] y) {{ z = Neg (x) {MEAN} }}",
    ],
    ids=["dynamic", "fixed batch", "half", "colours last", "feature map", "tokens", "two outputs"],
)
def test_common_layouts_give_the_same_vectors(tmp_path, text):
    np.testing.assert_allclose(encode(FILES, network(tmp_path, text)), STANDARD, atol=3e-3)


def test_bytes_go_in_as_they_are(tmp_path):
    path = network(tmp_path, f"(uint8[N, 3, 8, 8] b) => (float[N, 3] y) {{ x = Cast <to = 1> (b) {MEAN} }}")
    np.testing.assert_allclose(encode(FILES, path), COLOURS, atol=1e-3)


def test_a_preprocessor_config_sets_the_colour_scale_and_the_identity(tmp_path):
    path = network(tmp_path, f"(float[N, 3, H, W] x) => (float[N, 3] y) {{ {MEAN} }}")
    before = identity(path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    np.testing.assert_allclose(encode(FILES, path), COLOURS / 127.5 - 1, atol=1e-3)
    assert len({before, identity(path), identity(path, image_size=64)}) == 3


def test_weights_in_another_file_belong_to_the_identity(tmp_path):
    path = network(tmp_path, f"(float[N, 3, 8, 8] x) => (float[N, 3] z) {{ {MEAN} z = Mul (y, w) }}")
    model = onnx.load(path)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(3, np.float32), "w"))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    before = identity(path)
    (tmp_path / "weights.bin").write_bytes(np.full(3, 2, np.float32).tobytes())
    assert identity(path) != before
    np.testing.assert_allclose(encode(FILES, path), 2 * STANDARD, atol=1e-3)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("(float[N, 5] x) => (float[N, 5] y) { y = Neg (x) }", {}, "must have one input"),
        (f"(float[N, 1, 8, 8] x) => (float[N, 1] y) {{ {MEAN} }}", {}, "must have one input"),
        (f"(float[N, 3, 8, 8] x) => (float[N, 3] y) {{ {MEAN} }}", {"image_size": 64}, "takes only 8 x 8"),
        (f"(float[N, 3, 8, 8] x) => (float[N, 3] z) {{ {MEAN} z = Sqrt (y) }}", {}, "NaN"),
        ("(float[N, 3, 8, 8] x) => (float[N, 3] y) { y = Unheard (x) }", {}, "Unheard"),
    ],
)
def test_an_unfit_network_gets_one_line(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause) as raised:
        encode(FILES, network(tmp_path, text), **options)
    assert "\n" not in str(raised.value)


def test_a_missing_or_foreign_file_gets_one_line(tmp_path):
    path = tmp_path / "net.onnx"
    with pytest.raises(InputError, match="No such file"):
        identity(str(path))
    for content in (b"", b"<html>Not found</html>"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="cannot run") as raised:
            encode(FILES, str(path))
        assert "\n" not in str(raised.value)
