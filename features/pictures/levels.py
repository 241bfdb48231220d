"""Scales samples of more than 8 bits, whole numbers or not, to the 256 levels of a screen."""

import numpy as np

_SAMPLED = 500_000  # about how many samples are looked at, and converted at once
_OUTLIERS = 0.1  # per cent at each end, such as a sensor's hot pixels
_NO_DATA = 1e30  # maps mark missing values with the type's least or greatest


def eight_bits(samples: np.ndarray, white: float, missing: float | None = None) -> np.ndarray:
    """Scales (height, width) or (height, width, channels) samples, whose type shows `white` as white.

    Instruments use any part of a type's range: 12 bits of 16, or degrees. Where that would show next to nothing, the
    range that is used is stretched instead. NaN and `missing` are black.
    """
    low, high = _range_shown(samples, white, missing)
    if samples.dtype == np.uint16 and (low, high, missing) == (0, 2**16, None):  # an editor's export, quickly
        return np.right_shift(samples, 8, out=np.empty(samples.shape, np.uint8), casting="unsafe")
    scaled, rows = np.empty(samples.shape, np.uint8), max(1, _SAMPLED // samples[0].size)
    with np.errstate(all="ignore"):
        for top in range(0, len(samples), rows):
            band = samples[top : top + rows].astype(float)
            levels = ((band - low) * (256 / (high - low))).clip(0, 255)
            scaled[top : top + rows] = np.where(_is_known(band, missing), levels, 0)
    return scaled


def _range_shown(samples: np.ndarray, white: float, missing: float | None) -> tuple[float, float]:
    step = max(1, int((samples.size / _SAMPLED) ** 0.5))
    with np.errstate(all="ignore"):
        values = samples[::step, ::step].astype(float)
    values = values[_is_known(values, missing)]
    if not values.size:
        return 0, white
    low, high = np.percentile(values, [_OUTLIERS, 100 - _OUTLIERS])
    if low == high:  # a few marks on a blank ground
        low, high = values.min(), values.max()
    is_inside = low > -white / 16 and high < 2 * white
    is_visible = high > white / 4 and high - low > white / 16
    return (0, white) if low == high or (is_inside and is_visible) else (low, high)


def _is_known(values: np.ndarray, missing: float | None) -> np.ndarray:
    return (np.abs(values) < _NO_DATA) & (values != (np.nan if missing is None else missing))
