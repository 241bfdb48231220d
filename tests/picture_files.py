"""Writes the files of cameras, phones and instruments, which Pillow cannot."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

_KINDS = {"B": 1, "s": 2, "H": 3, "I": 4}


def scene(size=(96, 64)):
    """Smooth, from black to white, and different at every corner."""
    y, x = np.mgrid[0 : 1 : size[1] * 1j, 0 : 1 : size[0] * 1j]
    return np.dstack([x, (2 * x + y) / 3, y])


def photo(size=(96, 64)):
    return Image.fromarray((scene(size) * 255).round().astype(np.uint8))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def difference(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


class Tiff:
    """`put` and `directory` add to the file and return an offset. A tag's value is text, bytes or numbers."""

    def __init__(self, order="<"):
        self.order, self.data = order, bytearray(8)

    def put(self, data):
        self.data += data + bytes(len(data) % 2)
        return len(self.data) - len(data) - len(data) % 2

    def directory(self, tags, following=0):
        entries = b""
        for tag, value in sorted(tags.items()):
            if isinstance(value, str | bytes):
                code, packed = ("s", value.encode() + b"\0") if isinstance(value, str) else ("B", value)
            else:
                numbers = np.ravel(value).tolist()
                code = "I" if tag in (254, 273, 279, 330, 513, 514) or max(numbers) > 65_535 else "H"
                packed = struct.pack(f"{self.order}{len(numbers)}{code}", *numbers)
            field = packed.ljust(4, b"\0") if len(packed) <= 4 else struct.pack(self.order + "I", self.put(packed))
            entries += struct.pack(self.order + "HHI", tag, _KINDS[code], len(packed) // struct.calcsize(code)) + field
        return self.put(struct.pack(self.order + "H", len(tags)) + entries + struct.pack(self.order + "I", following))

    def image(self, samples, *, planes=False, deflate=False):
        """Returns the tags of (height, width, channels) samples."""
        height, width, count = samples.shape
        samples = samples.astype(samples.dtype.newbyteorder(self.order))
        strips = [samples[..., band].tobytes() for band in range(count)] if planes else [samples.tobytes()]
        strips = [zlib.compress(strip) if deflate else strip for strip in strips]
        return {
            **{256: width, 257: height, 258: [8 * samples.itemsize] * count, 259: 8 if deflate else 1},
            **{262: 2 if count in (3, 4) else 1, 273: [self.put(strip) for strip in strips], 277: count, 278: height},
            **{279: list(map(len, strips)), 284: 1 + planes, 339: ["uif".index(samples.dtype.kind) + 1] * count},
        }

    def file(self, tags):
        start = self.directory(tags)
        return (b"II*\0" if self.order == "<" else b"MM\0*") + struct.pack(self.order + "I", start) + self.data[8:]


def tiff(samples, tags=None, order="<", **layout):
    writer = Tiff(order)
    return writer.file(writer.image(np.atleast_3d(samples), **layout) | (tags or {}))


def camera_raw(preview, orientation=1, *, dng=True, sensor_size=(720, 480)):
    """As in a DNG or a NEF, a thumbnail comes first, and the sensor's data and any preview are below it."""
    writer, light = Tiff(), scene(sensor_size) * 4095
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    pattern = {254: 0, 262: 32803, 33421: [2, 2], 33422: bytes([0, 1, 1, 2])} | ({50717: 4095} if dng else {})
    below = [writer.directory(writer.image(mosaic.astype(np.uint16)[..., None]) | pattern)]
    if preview:
        file = saved(preview, "JPEG")
        tags = {254: 1, 256: preview.width, 257: preview.height, 258: [8] * 3, 259: 7, 262: 6, 277: 3}
        place = {273: writer.put(file), 278: preview.height, 279: len(file)}
        below.append(writer.directory(tags | place if dng else {254: 1, 259: 6, 513: place[273], 514: len(file)}))
    camera = {271: "NIKON CORPORATION", 272: "NIKON D1", 274: orientation, 330: below} | (
        {50706: b"\1\4\0\0"} if dng else {}
    )
    return writer.file(writer.image(np.full((16, 24, 3), 99, np.uint8)) | {254: 1} | camera)


def png_chunk(kind, content):
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def grey_jpeg(width, height):
    """Of one grey, and made without holding its pixels: each 16 by 16 of them are the same four bytes."""
    small = saved(Image.new("RGB", (16, 16), (128, 128, 128)), "JPEG")
    frame, scan = small.index(b"\xff\xc0") + 5, small.index(b"\xff\xda") + 14
    header = small[:frame] + struct.pack(">HH", height, width) + small[frame + 4 : scan]
    return header + small[scan:-2] * (-(-width // 16) * -(-height // 16)) + b"\xff\xd9"
