"""Tiny models of the kinds that the hub has, with random weights, and a hub on this machine that serves them."""

import hashlib
import http.server
import json
import string
import threading
from contextlib import contextmanager
from urllib.parse import unquote

import pytest

_LAYERS = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = _LAYERS | {"image_size": 32, "patch_size": 8}
_CROPPED = {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}
_SQUEEZED = {"size": {"height": 32, "width": 32}}
PROCESSORS = {  # by the model's class
    "CLIPModel": ("CLIPImageProcessor", {"size": 32, "crop_size": 32}),  # as the oldest files have it
    "MetaClip2Model": ("CLIPImageProcessor", _CROPPED),
    "SiglipModel": ("SiglipImageProcessor", _SQUEEZED),
    "CLIPVisionModelWithProjection": ("CLIPImageProcessor", _CROPPED),
    "SiglipVisionModel": ("SiglipImageProcessor", _SQUEEZED),
    "Dinov2Model": ("BitImageProcessor", _CROPPED),
    "Dinov2WithRegistersModel": ("BitImageProcessor", _CROPPED),
    "DINOv3ViTModel": ("DINOv3ViTImageProcessorFast", _SQUEEZED | {"image_mean": [0.485, 0.456, 0.406]}),
    "ViTModel": ("ViTImageProcessor", _SQUEEZED | {"do_normalize": False}),
}


def tiny_model(folder, name="CLIPModel", seed=0, **saving):
    """Saves a model as its publisher would, and returns it."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model_class, config = getattr(transformers, name), _VISION
    if name in ("CLIPModel", "MetaClip2Model", "SiglipModel"):
        tokens = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
        vocabulary = {token: number for number, token in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
        transformers.CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
        ids = {"bos_token_id": 52, "eos_token_id": 53, "pad_token_id": 53, "vocab_size": 54}
        config = {"vision_config": _VISION, "text_config": _LAYERS | ids | {"max_position_embeddings": 40}}
    torch.manual_seed(seed)
    model = model_class(
        model_class.config_class(**config), **{"add_pooling_layer": False} if name == "ViTModel" else {}
    )
    model.save_pretrained(folder, **saving)
    processor, options = PROCESSORS[name]
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_processor_type": processor, **options}))
    return model.eval()


@contextmanager
def hub(root):
    """Serves ROOT/OWNER/NAME/COMMIT/, whose last commit is `main`. Yields the environment for it, and the requests."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            owner, name, _, revision, file = unquote(self.path).strip("/").split("/", 4)
            commits = sorted(path.name for path in (root / owner / name).glob("*"))
            commit = commits[-1] if commits and revision == "main" else revision
            if owner == "gated" or not commits:
                return self.answer(401, {"X-Error-Code": "GatedRepo" if owner == "gated" else "RepoNotFound"})
            if not (path := root / owner / name / commit / file).exists():
                return self.answer(404, {"X-Error-Code": "EntryNotFound" if commit in commits else "RevisionNotFound"})
            body = path.read_bytes()
            return self.answer(200, {"ETag": f'"{hashlib.sha256(body).hexdigest()}"', "X-Repo-Commit": commit}, body)

        do_GET = do_HEAD

        def answer(self, status, headers, body=b""):
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        yield address | {"HF_HUB_CACHE": str(root.parent / "hub-cache"), "HF_HUB_OFFLINE": "0"}, requests
        server.shutdown()
