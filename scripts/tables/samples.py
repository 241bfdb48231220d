"""Holds the pictures and words on which the networks are measured."""

import io
import random

from PIL import Image, ImageDraw, ImageOps

from benchmarks.rig.photos import originals
from tagmine.features.encoders.siglip_text import TextTower
from tagmine.mining.vocabulary import everyday

WORDS = (  # noqa: SIM905
    "cat,dogs,horse,owl,butterfly,fish,rose,trees,moss,mountain,sea,river,desert,snow,rain,night,sunrise,fire,street,"
    "cathedral,kitchen,bicycle,aeroplane,boat,chair,guitar,clock,bread,coffee,baby,woman,crowd,wedding,football,dancing,"
    "red,blue,old,happy,macro,abstract,painting,map,logo,text,paris,japan,new york,2009,canon eos 400d,x,café,straße,"
    "море,東京,black and white,tennis ball,golden gate bridge,a child running on wet sand,blackandwhitephotography"
).split(",")
OTHER_LANGUAGES = (  # noqa: SIM905
    "vögel,eine alte brücke über den fluß,château,des enfants à la plage,montaña,un mercado de frutas,gatto,praia,"
    "熊猫,一个人在街上骑自行车,桜,公園で遊ぶ犬,바다,кошка на окне,قمر,नदी,ดอกไม้,ağaç"
).split(",")


def words(tower: TextTower) -> list[str]:
    """Returns the lists above, and some everyday words and their other names."""
    names = [entry.name for entry in everyday.entries()[::8]]
    aliases = [entry.aliases[-1] for entry in everyday.entries()[::2] if entry.aliases]
    return WORDS + OTHER_LANGUAGES * tower.is_multilingual + names + aliases


def pictures(count: int) -> list[bytes]:
    """Photos at several degrees of sharpness, then drawings, print and blanks."""
    rng = random.Random(0)
    images = []
    for number, path in enumerate(originals()[:count]):
        photo = Image.open(path).convert("RGB")
        photo.thumbnail([(500, 500), (240, 240), (120, 120)][number % 3])
        images.append(ImageOps.grayscale(photo) if number % 10 == 0 else photo)
    for number in range(count // 8):
        drawing = Image.new("RGB", (200, 150), ("white", "black", tuple(rng.randbytes(3)))[number % 3])
        pen = ImageDraw.Draw(drawing)
        for _ in range(number):
            x, y, size = rng.randrange(160), rng.randrange(120), rng.randrange(10, 70)
            (pen.ellipse, pen.rectangle)[rng.randrange(2)]((x, y, x + size, y + size), tuple(rng.randbytes(3)))
            pen.text((y, x), "Some print 123", tuple(rng.randbytes(3)), font_size=size // 2)
        images.append(drawing)
    streams = [io.BytesIO() for _ in images]
    for image, stream in zip(images, streams, strict=True):
        image.save(stream, "JPEG", quality=rng.randrange(60, 95))
    return [stream.getvalue() for stream in streams]
