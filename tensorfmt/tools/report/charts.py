"""The report's pictures, as data URLs. None holds any of the data's text."""

import base64
import io

import numpy as np
from matplotlib import image
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from tensorfmt.columns import Array
from tensorfmt.versions.manifest import Manifest

BINS = 48
THUMBNAIL_SIDE = 128
_INK, _FAINT = "#3565b0", "#7b8494"
_LARGEST_DRAWN = 1e300  # beyond it, an axis's span overflows


def _data_url(content: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _axes() -> Axes:
    axes = Figure(figsize=(4.4, 1.7)).add_axes((0.12, 0.2, 0.85, 0.75))
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_FAINT)
    axes.tick_params(colors=_FAINT, labelsize=8, which="both")
    return axes


def _as_svg(axes: Axes) -> str:
    content = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(content, format="svg", transparent=True, metadata={"Date": None})
    return _data_url(content, "svg+xml")


def histogram(values: Array) -> str:
    values = np.clip(values.astype(np.float64), -_LARGEST_DRAWN, _LARGEST_DRAWN)
    low, high, axes = values.min(), values.max(), _axes()
    if (values % 1 == 0).all() and max(-low, high) < 2**40:
        step = (high - low) // BINS + 1  # whole numbers go evenly into bins
        edges = np.arange(low, high + step + 1, step) - 0.5
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    else:
        margin = max(abs(low), abs(high), 1e-280) * 1e-9
        edges = np.linspace(low - margin, high + margin, BINS + 1)
    counts, _ = np.histogram(values, edges)
    axes.stairs(counts, edges, fill=True, color=_INK)
    if counts.max() > 30 * np.median(counts[counts > 0]):
        axes.set_yscale("log")
        axes.set_ylim(bottom=0.5)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return _as_svg(axes)


def shard_sizes(manifest: Manifest) -> str:
    axes, passed = _axes(), 0
    for number, split in enumerate(manifest.splits.values()):
        sizes = [entry.bytes for entry in split.records]
        colour = (_INK, "#e0913a", "#4a9d6f", "#9467bd")[number % 4]
        axes.bar(range(passed, passed + len(sizes)), sizes, color=colour)
        passed += len(sizes)
    axes.set_xlim(-0.6, max(passed, 8) - 0.4)
    axes.set_xticks([])
    axes.yaxis.set_major_formatter(EngFormatter("B", sep=""))
    return _as_svg(axes)


def thumbnails(images: Array) -> list[str]:
    if images.ndim == 4 and images.shape[3] not in (3, 4):
        images = np.moveaxis(images, 1, 3)
    step = -(-max(images.shape[1:3]) // THUMBNAIL_SIDE)
    small = np.nan_to_num(images[:, ::step, ::step].astype(np.float64), posinf=0, neginf=0) / 2
    levels = (small - small.min()) / (np.ptp(small) or 1)
    urls = []
    for picture in levels:
        content = io.BytesIO()
        image.imsave(content, np.ascontiguousarray(picture), 0, 1, "gray", "png")
        urls.append(_data_url(content, "png"))
    return urls
