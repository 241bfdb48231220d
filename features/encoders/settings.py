"""Declares the settings of the encoding stage."""

from dataclasses import dataclass

from ...store.options import option

DEVICES = ("auto", "cpu", "cuda")
DEVICE_HELP = "where each worker encodes; auto takes its NVIDIA GPUs, if it has any and the torch extra is installed"


@dataclass(frozen=True)
class EncoderSettings:
    encoder: str | None = option(
        None,
        "what turns an image into a vector: siglip, the multilingual siglip2, the faster dinov2, classic, a model on "
        "the Hugging Face hub as hf:OWNER/NAME, two of them as NAME+NAME, or an ONNX file; words for scanned pages "
        "(default: the one that OUT was made with, or else siglip)",
        metavar="NAME",
    )
    image_size: int | None = option(
        None,
        "a network sees the whole picture at about this many pixels squared (default: the encoder's own)",
        metavar="PX",
        least=32,
        most=1024,
    )
    weights: str | None = option(
        None,
        "read model.safetensors from this folder, or from its subfolder NAME, instead of the model hub",
        metavar="FOLDER",
    )
    precision: str = option("auto", "the arithmetic of the networks on a CPU", choices=("auto", "int8", "bf16", "fp32"))
    crops: bool = option(False, "encode five crops of each photo too, as regions for reverse annotation")
    font: tuple[str, ...] = option((), "for --encoder words: render keywords in this font too", metavar="FILE")
    boxes: str | None = option(
        None, "for --encoder words: word boxes, in the columns path, left, top, right, bottom and page", metavar="FILE"
    )
    device: str = option("auto", DEVICE_HELP, choices=DEVICES)

    def needs_originals(self, stored_side: int) -> bool:
        """Checks whether a copy with this longest side would lose detail, or move the boxes that are published."""
        return self.finds_words or self.crops or 2 * (self.image_size or 0) > stored_side

    @property
    def finds_regions(self) -> bool:
        return self.crops or self.finds_words or "regions" in (self.encoder or "").split("+")

    @property
    def finds_words(self) -> bool:
        return (self.encoder or "").strip().lower() == "words"
