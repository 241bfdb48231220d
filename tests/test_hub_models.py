"""`--encoder hf:OWNER/NAME`, on tiny models with the publishers' own code, and on a published one."""

import io
import json
import os
import shutil

import numpy as np
import pytest
from encoder_inputs import encode, identity, noise, png
from hub_models import PROCESSORS, hub, tiny_model
from jobs import pictures, settings, tagmine, write_csv
from PIL import Image
from safetensors.numpy import load_file, save_file
from shared_data import data

from tagmine.api import InputError, Tagger, run, search, search_image
from tagmine.features.encoders import devices, text
from tagmine.features.encoders.pytorch.framing import Framing
from tagmine.features.encoders.settings import EncoderSettings
from tagmine.features.pictures.decode import decode
from tagmine.model import encoders
from tagmine.store.images import unit

pytestmark = pytest.mark.slow  # importing PyTorch alone takes seconds
NAME, FIRST, SECOND = "hf:Lab/Tiny-CLIP", "1" * 40, "2" * 40


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", pytest.importorskip("huggingface_hub.constants").HF_HUB_CACHE)


def published_vectors(model, folder, images):
    transformers = pytest.importorskip("transformers")
    if type(model).__name__ == "DINOv3ViTModel":  # its own processor needs torchvision
        processor = transformers.ViTImageProcessorPil.from_pretrained(folder)
    else:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    output = getattr(model, "get_image_features", model)(**processor(images=images, return_tensors="pt"))
    found = output.get("image_embeds", output.get("pooler_output", output.last_hidden_state[:, 0]))
    return found.detach().numpy()


@pytest.mark.parametrize("name", PROCESSORS)
def test_each_family_gives_its_publishers_vectors(name, tmp_path):
    model, folder = tiny_model(tmp_path / "model", name), str(tmp_path / "model")
    pixels = [noise(0, 50, 75), noise(1, 91, 47), noise(2, 20, 20)]
    ours = encode(list(map(png, pixels)), NAME, weights=folder, precision="fp32")
    theirs = published_vectors(model, folder, list(map(Image.fromarray, pixels)))
    np.testing.assert_allclose(unit(ours), unit(theirs), atol=2e-3)
    assert np.abs(unit(theirs) - unit(theirs)[::-1]).max() > 0.01

    words = ["Red", "old_stone bridge", "x" * 500]
    read = encoders.encode_text(encoders.resolve(EncoderSettings(NAME, weights=folder, precision="fp32")), words)
    assert (read is not None) == hasattr(model, "get_text_features")
    for word, vector in zip(words, [] if read is None else read, strict=False):
        tokenizer, is_padded = (
            pytest.importorskip("transformers").AutoTokenizer.from_pretrained(folder),
            name == "SiglipModel",
        )
        ids = tokenizer([text.prompt(word)], padding=is_padded and "max_length", truncation=True, max_length=40)
        alone = model.get_text_features(pytest.importorskip("torch").tensor(ids["input_ids"])).pooler_output
        np.testing.assert_allclose(vector, unit(alone.detach().numpy())[0], atol=1e-4)


def test_a_published_model_gives_its_publishers_vectors():
    files = [path.read_bytes() for path in sorted((data("nuswide") / "images").iterdir())[:3]]
    model = pytest.importorskip("transformers").AutoModel.from_pretrained(repository := "facebook/dinov2-small")
    theirs = unit(published_vectors(model, repository, list(map(decode, files))))
    for precision, least in (("fp32", 0.9999), ("auto", 0.995)):
        assert (unit(encode(files, f"hf:{repository}", precision=precision)) * theirs).sum(axis=1).min() >= least


def test_a_thin_strip_is_never_scaled_whole():
    Image.new("RGB", (60_000, 1), "red").save(strip := io.BytesIO(), "PNG")
    (pixels,) = Framing(1024, (896, 896), Image.Resampling.BICUBIC).cut(strip.getvalue())
    assert pixels.shape == (896, 896, 3) and (pixels == (255, 0, 0)).all()


def test_size_shards_and_joining(tmp_path):
    tiny_model(tmp_path / "whole", "Dinov2Model")
    tiny_model(tmp_path / "parts/Tiny-CLIP", "Dinov2Model", max_shard_size="100KB")
    files, whole, parts = [png(noise(0))], str(tmp_path / "whole"), str(tmp_path / "parts")
    np.testing.assert_array_equal(encode(files, NAME, weights=parts), encode(files, NAME, weights=whole))
    assert not np.allclose(encode(files, NAME, 48, whole), encode(files, NAME, weights=whole), atol=0.01)
    assert identity(NAME, 48, whole) != identity(NAME, weights=whole) == identity(NAME, weights=whole, device="cuda")
    assert encode(files, f" HF{NAME[2:]} + Classic", weights=whole).shape == (1, 164)


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def without_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["visual_projection.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda folder: edit_config(folder, model_type="bert"), {}, "model_type bert, and tagmine runs only clip"),
        (lambda folder: edit_config(folder, quantization_config={"bits": 4}), {}, "is quantised"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), {}, "can run code"),
        (lambda folder: (folder / "model.safetensors").write_text("cut"), {}, "cannot load the model in"),
        (lambda folder: (folder / "config.json").write_text("[1"), {}, r"cannot read .*config\.json"),
        (lambda folder: (folder / "tokenizer.json").unlink(), {}, "has no tokenizer.json"),
        (without_a_weight, {}, "visual_projection.weight is missing"),
        (None, {"image_size": 64}, "leave out --image-size"),
        (None, {"encoder": "hf:tiny"}, "not of the form"),
        (None, {"encoder": f"{NAME}+siglip"}, "two text towers"),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_any_fetch(spoil, options, message, tmp_path):
    tiny_model(folder := tmp_path / "model")
    if spoil:
        spoil(folder)
    with hub(tmp_path / "site") as (environment, requests):
        listed = write_csv(tmp_path / "list.csv", [{"url": f"{environment['HF_ENDPOINT']}/a/b/c/d/e.jpg", "tags": "a"}])
        given = settings(**{"encoder": NAME, "weights": str(folder), "allow_private_hosts": True} | options)
        with pytest.raises(InputError, match=message):
            run(listed, out=tmp_path / "out", settings=given)
    assert not requests


def test_code_and_pickles_that_a_model_names_are_not_run(tmp_path):
    tiny_model(folder := tmp_path / "model")
    before = encode([png(noise(0))], NAME, weights=str(folder))
    (folder / "own.py").write_text("raise SystemExit('remote code was run')")
    (folder / "adapter_model.bin").write_text("not a pickle")
    classes = dict.fromkeys(["AutoConfig", "AutoModel", "AutoImageProcessor"], "own.Own")
    edit_config(folder, auto_map=classes, transformers_weights="adapter_model.bin", attn_implementation="none-such")
    resolved = encoders.resolve(EncoderSettings(NAME, weights=str(folder)))
    np.testing.assert_array_equal(encoders.load(resolved).encode([png(noise(0))]).vectors, before)
    assert encoders.encode_text(resolved, ["red"]).shape == before.shape


def test_a_folder_without_tags_is_indexed_searched_and_tagged(tmp_path, monkeypatch):
    tiny_model(tmp_path / "model")
    pictures(photos := tmp_path / "photos", 6)
    given = settings(encoder=NAME, weights=str(tmp_path / "model"), min_score=0.0)
    assert run(photos, out=tmp_path / "out", settings=given).manifest["vocabulary"]["built_in"]
    shutil.rmtree(tmp_path / "cache")  # as on another machine
    assert len(search(tmp_path / "out", "something red", top=3).images) == 3
    assert not (tmp_path / "cache/tagmine/words").exists()
    Image.open(photos / "2.png").save(tmp_path / "copy.bmp")
    assert search_image(tmp_path / "out", tmp_path / "copy.bmp").images["uri"][0].as_py().endswith("/2.png")
    assert len(Tagger.load(tmp_path / "out").tag(tmp_path / "copy.bmp")) == 5
    monkeypatch.setattr(devices, "_has_extra", lambda: False)
    with pytest.raises(InputError, match=r'needs PyTorch.*pip install "\.\[torch\]"'):
        Tagger.load(tmp_path / "out")


def test_an_index_stays_on_its_commit_until_another_is_named(tmp_path):
    repository = tmp_path / "hub/Lab/Tiny-CLIP"
    tiny_model(repository / FIRST, "Dinov2Model")
    job = ["run", write_csv(tmp_path / "list.csv", pictures(tmp_path, 8)), "--out", tmp_path / "out", "--json"]

    def encoded(*options, **more):
        summary = json.loads(tagmine(*job, *options, env=os.environ | environment | more).stdout.splitlines()[-1])
        return summary["encoder"].split()[0], summary["counts"]["encoded"]

    with hub(tmp_path / "hub") as (environment, requests):
        assert encoded("--encoder", NAME) == (f"{NAME}@{FIRST}", 8)
        tiny_model(repository / SECOND, "Dinov2Model", seed=1)
        requests.clear()
        assert encoded("--encoder", NAME) == encoded("--weights", repository / FIRST) == (f"{NAME}@{FIRST}", 0)
        assert not requests
        assert encoded("--encoder", f"{NAME}@main", HF_HUB_OFFLINE="1") == (f"{NAME}@{FIRST}", 0)
        assert encoded("--encoder", f"{NAME}@main") == (f"{NAME}@{SECOND}", 8)
        for name, cause in {"hf:gated/model": "is gated", "hf:no/such": "check the name", f"{NAME}@v9": "v9"}.items():
            assert cause in tagmine(*job, "--encoder", name, env=os.environ | environment, status=2).stderr
