"""Draws a matplotlib figure as SVG whose text is text, so that the reader's fonts show any script.

matplotlib's own SVG backend does that only under a global setting, warns of every glyph that its fonts lack, and
writes style attributes, which the report's Content-Security-Policy forbids. This one does not clip or draw images.
"""

from __future__ import annotations

import math
import unicodedata
from html import escape
from typing import Any

from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}


def ems(text: str) -> float:
    """A generous estimate of the text's width in a sans-serif font."""
    return sum(
        1.0 if each in "MWmw@%" or unicodedata.east_asian_width(each) in "WF" else 0.72 if each.isupper() else 0.58
        for each in text
    )


def _paint(kind: str, colour: Any) -> str:
    if colour is None:
        return f'{kind}="none"'
    red, green, blue = (round(255 * float(part)) for part in colour[:3])
    opacity = f' {kind}-opacity="{colour[3]:.2f}"' if len(colour) > 3 and colour[3] < 1 else ""
    return f'{kind}="#{red:02x}{green:02x}{blue:02x}"{opacity}'


class _Renderer(RendererBase):
    def __init__(self, width: float, height: float, dpi: float) -> None:
        super().__init__()
        self.width, self.height, self.dpi = width, height, dpi
        self.flip = Affine2D().scale(1, -1).translate(0, height).get_matrix()
        self.elements: list[str] = []

    def get_canvas_width_height(self) -> tuple[float, float]:
        return self.width, self.height

    def points_to_pixels(self, points: Any) -> Any:
        return points * self.dpi / 72

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        size = self.points_to_pixels(prop.get_size_in_points())
        return ems(s) * size, 0.95 * size, 0.2 * size

    def draw_path(self, gc: Any, path: Any, transform: Any, rgbFace: Any = None) -> None:
        segments = path.iter_segments(Affine2D(self.flip @ transform.get_matrix()), simplify=False)
        outline = "".join(
            COMMANDS[code] + " ".join(f"{each:.1f}" for each in points.tolist()) if code in COMMANDS else "Z"
            for points, code in segments
        )
        width = self.points_to_pixels(gc.get_linewidth())
        stroke = f' {_paint("stroke", gc.get_rgb())} stroke-width="{width:.2f}"' if width else ""
        self.elements.append(f'<path d="{outline}" {_paint("fill", rgbFace)}{stroke}/>')

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, ismath: Any = False, mtext: Any = None
    ) -> None:
        # The width was an estimate, so the browser aligns the text about its anchor.
        anchor, share = ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        along = share * self.get_text_width_height_descent(s, prop, ismath)[0]
        x, y = x + along * math.cos(math.radians(angle)), y - along * math.sin(math.radians(angle))
        self.elements.append(
            f'<text transform="translate({x:.1f} {y:.1f}) rotate({-angle:g})" text-anchor="{anchor}" '
            f'font-size="{self.points_to_pixels(prop.get_size_in_points()):.1f}" {_paint("fill", gc.get_rgb())}>'
            f"{escape(s)}</text>"
        )


def as_svg(figure: Figure) -> str:
    width, height = figure.bbox.size
    renderer = _Renderer(width, height, figure.dpi)
    figure.draw(renderer)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height:.0f}" width="{width:.0f}" '
        f'role="img" aria-label="{escape(str(figure.get_label()))}" font-family="Helvetica, Arial, sans-serif">'
        f"{''.join(renderer.elements)}</svg>"
    )
