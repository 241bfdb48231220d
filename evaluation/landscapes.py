"""Draws the demo's pictures."""

import math
import random
from collections.abc import Callable

from PIL import Image, ImageColor, ImageDraw

_WIDTH, _HEIGHT = 100, 75  # in the units of the shapes below
_UNIT = 6.4  # pixels; the picture is then halved, which smooths its edges
_SKIES = {  # top, horizon, and how much of the top's colour falls on the land
    "day": ("#3f8fdc", "#d5eefb", 0.0),
    "sunset": ("#5b3a86", "#ffab4f", 0.25),
    "night": ("#090f2e", "#33478a", 0.45),
}

Colour = tuple[int, ...]


def _mix(one: str | Colour, other: str | Colour, share: float) -> Colour:
    pair = (ImageColor.getrgb(colour) if isinstance(colour, str) else colour for colour in (one, other))
    return tuple(round(a + (b - a) * share) for a, b in zip(*pair, strict=True))


class _Canvas:
    """Draws shapes, placed relative to the point and the size given to `at`."""

    def __init__(self, rng: random.Random, light: str) -> None:
        self.rng, self.light = rng, light
        self.picture = Image.new("RGB", (round(_WIDTH * _UNIT), round(_HEIGHT * _UNIT)))
        self.pen = ImageDraw.Draw(self.picture)
        self.shade = 0.0
        self.at(0, 0)

    def at(self, x: float, y: float, size: float = 1) -> _Canvas:
        self.x, self.y, self.size = x, y, size
        return self

    def _points(self, values: tuple[float, ...]) -> list[float]:
        return [(value * self.size + (self.y if n % 2 else self.x)) * _UNIT for n, value in enumerate(values)]

    def _lit(self, colour: str | Colour) -> Colour:
        return _mix(colour, _SKIES[self.light][0], self.shade)

    def shape(self, colour: str | Colour, *corners: float) -> None:
        self.pen.polygon(self._points(corners), self._lit(colour))

    def box(self, colour: str | Colour, left: float, top: float, right: float, bottom: float) -> None:
        self.shape(colour, left, top, right, top, right, bottom, left, bottom)

    def oval(self, colour: str | Colour, x: float, y: float, across: float, down: float | None = None) -> None:
        down = down or across
        self.pen.ellipse(self._points((x - across, y - down, x + across, y + down)), self._lit(colour))

    def gradient(self, top: float, upper: str, lower: str, bottom: float = _HEIGHT) -> None:
        for y in range(2 * round(top), 2 * _HEIGHT):
            self.at(0, y / 2).box(_mix(upper, lower, min(1, (y / 2 - top) / (bottom - top))), 0, 0, _WIDTH, 1)

    def hills(self, top: float, swell: float, *colours: str) -> None:
        for layer, colour in enumerate(colours):
            phase, length = self.rng.uniform(0, 7), self.rng.uniform(11, 22)
            ridge = [value for x in range(_WIDTH + 1) for value in (x, swell * math.sin(phase + x / length))]
            self.at(0, top + 8 * layer).shape(colour, *ridge, _WIDTH, _HEIGHT, 0, _HEIGHT)

    def scatter(self, count: int, top: float, bottom: float) -> list[tuple[float, float]]:
        """Returns random points between two heights, ordered from back to front."""
        ys = sorted(self.rng.uniform(top, bottom) for _ in range(count))
        return [(self.rng.uniform(0, _WIDTH), y) for y in ys]


def _sea(c: _Canvas) -> None:
    c.gradient(c.rng.randint(40, 46), "#3fb0d6", "#0f5596")
    for x, y in c.scatter(30, 48, 75):
        c.at(x, y, y / 25).oval("#a8def0", 0, 0, 1.6, 0.1)


def _beach(c: _Canvas) -> None:
    c.gradient(c.rng.randint(38, 43), "#1c8fc0", "#7fe6d8", 58)
    c.hills(56, 2, "#fdf3d6", "#f0d79c")


def _mountains(c: _Canvas) -> None:
    for rock, lowest in (("#8d9bbd", 24), ("#5e6c90", 32)):
        for x, y in c.scatter(4, lowest - 14, lowest):
            c.at(x, y, c.rng.uniform(0.9, 1.3)).shape(rock, 0, 0, 40, 50, -40, 50)
            c.shape(_mix(rock, "black", 0.2), 0, 0, 40, 50, 6, 50)
            c.shape("#f6f9ff", 0, 0, 6.4, 8, 2.5, 6.5, 0, 9.5, -2.5, 6.5, -6.4, 8)
    c.hills(58, 2, "#5f9c63", "#47834f")


def _forest(c: _Canvas) -> None:
    c.hills(46, 3, "#3d7d58", "#326b48", "#28583a")
    for x, y in c.scatter(45, 46, 78):
        green = _mix("#5aa878", "#12452e", (y - 46) / 40 + c.rng.uniform(0, 0.2))
        c.at(x, y, y / 50).box("#4a3524", -0.6, -3, 0.6, 0)
        for tier in range(3):
            c.shape(green, 0, -10 - 3.5 * tier, 5 - tier, -2 - 4 * tier, tier - 5, -2 - 4 * tier)


def _city(c: _Canvas) -> None:
    for x in [*range(-4, _WIDTH, 13), *range(2, _WIDTH, 17)]:
        width, height = c.rng.randint(3, 4), c.rng.randint(5, 12)
        wall = c.rng.choice(("#56627d", "#74819c", "#a5796b", "#3f4a63", "#b9a58c"))
        c.at(x, 63).box(wall, 0, -3.6 * height - 1, 3 * width + 1, 0)
        for column in range(width):
            for floor in range(1, height + 1):
                glass = "#ffe28a" if c.light != "day" and c.rng.random() < 0.6 else "#c3dcef"
                c.at(x + 1.2 + 3 * column, 63 - 3.6 * floor).box(glass, 0, 0, 1.5, 2)
    c.gradient(63, "#4b4f5c", "#2f323c")


def _boat(c: _Canvas, paint: str) -> None:
    c.shape(paint, -10, -3, 10, -3, 7, 1, -7, 1)
    c.shape("#ffffff", 0.5, -23, 9.5, -4, 0.5, -4)
    c.shape("#ffe9c4", -0.5, -20, -8, -4, -0.5, -4)


def _lighthouse(c: _Canvas, paint: str) -> None:
    c.oval("#59606e", 0, 0, 10, 3)
    for band in range(5):
        low, high = 4.4 - 0.4 * band, 4 - 0.4 * band
        c.shape(
            "#ffffff" if band % 2 else "#d93a3a",
            -low,
            -5 * band,
            low,
            -5 * band,
            high,
            -5 * band - 5,
            -high,
            -5 * band - 5,
        )
    c.box("#ffe680", -1.8, -28.5, 1.8, -25)
    c.shape("#30343f", -3, -28.5, 3, -28.5, 0, -32)


def _house(c: _Canvas, paint: str) -> None:
    c.box("#fbf0dc", -9, -11, 9, 0)
    c.shape("#b8442f", -11.5, -11, 11.5, -11, 6, -19, -6, -19)
    c.box(paint, -1.8, -7, 1.8, 0)
    for x in (-7, 3.8):
        c.box("#7fb8de" if c.light == "day" else "#ffd95e", x, -8, x + 3.2, -4.5)


def _tree(c: _Canvas, paint: str) -> None:
    c.box("#6b4429", -1.3, -12, 1.3, 0)
    for green, x, y in (("#2c7a3f", -5, -14), ("#2c7a3f", 5, -14), ("#3e9a4d", 0, -20), ("#55b05a", -1, -15)):
        c.oval(green, x, y, 6.2)


def _cactus(c: _Canvas, paint: str) -> None:
    for limb in (
        (0, -12, 2.4, 13),
        (-5.5, -15, 1.7, 5.5),
        (5.5, -18, 1.7, 5.5),
        (-3, -11, 3.5, 1.6),
        (3, -14, 3.5, 1.6),
    ):
        c.oval("#2f8050", *limb)


def _tent(c: _Canvas, paint: str) -> None:
    c.shape(paint, -13, 0, -4, -14, 7, -14, 15, 0)
    c.shape(_mix(paint, "white", 0.35), -13, 0, -4, -14, 5, 0)
    c.shape("#33262a", -7, 0, -4, -9, -1, 0)


def _car(c: _Canvas, paint: str) -> None:
    c.shape(paint, -13, -2, -13, -7, -8, -7.5, -5, -12, 4, -12, 8, -7.5, 13, -6, 13, -2)
    c.shape("#d8eefc", -6.5, -7.5, -4.4, -11, 3.5, -11, 6.5, -7.5)
    for x in (-7.5, 7.5):
        c.oval("#17181d", x, -2, 2.7)
        c.oval("#c9ccd4", x, -2, 1.1)


def _balloon(c: _Canvas, paint: str) -> None:
    c.shape(paint, -6.6, 4.5, 6.6, 4.5, 1.5, 11, -1.5, 11)
    for stripe, across in enumerate((8, 5.2, 2.2)):
        c.oval("#fff4d6" if stripe % 2 else paint, 0, 0, across, 8)
    c.box("#7a5230", -1.5, 12, 1.5, 14.5)


def _flowers(c: _Canvas, paint: str) -> None:
    for x, y in c.scatter(36, 58, 75):
        c.at(x, y, (y - 45) / 20)
        for petal in range(5):
            c.oval(paint, math.cos(petal * 1.257), math.sin(petal * 1.257), 0.75)
        c.oval("#fff2a8", 0, 0, 0.55)


_Thing = Callable[[_Canvas, str], None]
_PLACES: dict[str, tuple[Callable[[_Canvas], None], dict[str, _Thing]]] = {
    "sea": (_sea, {"boat": _boat, "lighthouse": _lighthouse}),
    "beach": (_beach, {"lighthouse": _lighthouse, "tent": _tent}),
    "mountain": (_mountains, {"house": _house, "tent": _tent}),
    "forest": (_forest, {"house": _house, "tent": _tent}),
    "city": (_city, {"car": _car, "tree": _tree}),
    "meadow": (lambda c: c.hills(44, 4, "#a3d36e", "#7cbf55", "#5aa544"), {"flower": _flowers, "tree": _tree}),
    "desert": (lambda c: c.hills(44, 4, "#f2c478", "#e5a552", "#cf853b"), {"cactus": _cactus, "car": _car}),
    "snow": (lambda c: c.hills(44, 4, "#c9dbf0", "#e2edf9", "#fbfdff"), {"house": _house, "tree": _tree}),
}
_PAINTS = ("#e5484d", "#f59e0b", "#8e4ec6", "#ec5fa0", "#2b7de9")
WORDS = sorted({*_PLACES, *(thing for _, things in _PLACES.values() for thing in things)})


def _sky(c: _Canvas) -> list[str]:
    rng, shown = c.rng, [] if c.light == "day" else [c.light]
    c.gradient(0, *_SKIES[c.light][:2], 46)
    if c.light == "night":
        for x, y in c.scatter(60, 0, 45):
            c.at(x, y).oval("#e9edff", 0, 0, rng.uniform(0.1, 0.35))
        c.at(rng.uniform(10, 90), rng.uniform(8, 16)).oval("#f8f3d4", 0, 0, 5)
    elif c.light == "sunset":
        c.at(rng.uniform(20, 80), rng.uniform(33, 40)).oval("#ffe9a3", 0, 0, 9)
    elif rng.random() < 0.25:
        shown.append("rainbow")
        x, radius = rng.uniform(30, 70) * _UNIT, rng.uniform(38, 46)
        for band, colour in enumerate(("#f0605d", "#f7a44c", "#f8e36a", "#6fcf7c", "#5aa9f0", "#9b7be0")):
            c.pen.circle((x, 52 * _UNIT), (radius - 1.5 * band) * _UNIT, outline=colour, width=11)
    if c.light != "night" and rng.random() < 0.4:
        shown.append("cloud")
        for x, y in c.scatter(4, 6, 24):
            for puff in ((0, 0, 10, 2.6), (-3, -2, 4, 3), (2.5, -2.8, 4.5, 4)):
                c.at(x, y, 1.4 - y / 40).oval("#ffffff" if c.light == "day" else "#f7b9a8", *puff)
    return shown


def draw_landscape(rng: random.Random) -> tuple[Image.Image, list[str]]:
    """Returns a random landscape, and the words for what it shows."""
    canvas, place = _Canvas(rng, rng.choice(("day", "day", "day", "sunset", "night"))), rng.choice(list(_PLACES))
    truth = [place, *_sky(canvas)]
    canvas.shade = _SKIES[canvas.light][2]
    ground, things = _PLACES[place]
    ground(canvas)
    canvas.shade /= 2
    for (name, thing), x in zip(things.items(), rng.sample((27, 73), 2), strict=True):
        if rng.random() < 0.5:
            truth.append(name)
            thing(canvas.at(x + rng.uniform(-9, 9), rng.uniform(66, 71), rng.uniform(1.1, 1.5)), rng.choice(_PAINTS))
    if canvas.light != "night" and rng.random() < 0.2:
        truth.append("balloon")
        _balloon(canvas.at(rng.uniform(20, 80), rng.uniform(14, 22), rng.uniform(1.1, 1.4)), rng.choice(_PAINTS))
    return canvas.picture.reduce(2), truth
