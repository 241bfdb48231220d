"""The file names that are taken for pictures. What a file really holds is told from its content."""

_RENDERED = (
    "jpg|jpeg|jpe|jfif|jif|pjpeg|png|apng|gif|webp|avif|heic|heif|hif|bmp|tif|tiff|mpo|jp2|j2k|jpf|ppm|pgm|pbm|pnm"
)
RAW_EXTENSIONS = "dng|cr2|cr3|crw|nef|nrw|arw|sr2|srf|raf|orf|rw2|rwl|pef|srw|3fr|fff|iiq|erf|kdc|dcr|mrw|mef|mos|x3f"
IMAGE_EXTENSIONS = f"{_RENDERED}|{RAW_EXTENSIONS}"
_SUFFIXES = tuple("." + name for name in IMAGE_EXTENSIONS.split("|"))


def is_image(location: str) -> bool:
    return location.lower().endswith(_SUFFIXES)
