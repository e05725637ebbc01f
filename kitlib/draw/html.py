"""Panels as HTML tables. Styles are inline, and text outside the cells takes the page's colour."""

from collections.abc import Sequence
from html import escape

from kitlib.draw.cells import INK, colours
from kitlib.draw.panel import Cell, Panel, Plane

BOX = "padding:3px 7px;text-align:right;font-family:monospace;white-space:nowrap"
LABEL = f"{BOX};font-weight:normal;font-size:85%;opacity:0.75;border:none"
ROW = '<tr style="background:transparent">'


def as_html(panels: Sequence[Panel]) -> str:
    """Draw panels side by side, wrapping when the page is narrow."""
    body = "".join(map(_panel, panels))
    return f'<div style="display:flex;flex-wrap:wrap;gap:12px 28px">{body}</div>'


def _panel(panel: Panel) -> str:
    scale = panel.colour_scale()
    note = f'<div style="opacity:0.75">{escape(panel.note)}</div>' if panel.note else ""
    tables = "".join(_table(plane, scale) for plane in panel.planes())
    return f"<div><b>{escape(panel.heading)}</b>{note}{tables}</div>"


def _table(plane: Plane, scale: float) -> str:
    head = "".join(f'<th style="{LABEL}">{label}</th>' for label in ["", *plane.columns])
    rows = "".join(
        f'{ROW}<th style="{LABEL}">{label}</th>{"".join(_cell(c, scale) for c in row)}</tr>'
        for label, row in zip(plane.rows, plane.cells, strict=True)
    )
    label = f'<div style="opacity:0.75">{escape(plane.label)}</div>' if plane.label else ""
    style = "border-collapse:separate;border-spacing:2px;margin:0 0 6px;table-layout:auto"
    return f'{label}<table style="{style}">{ROW}{head}</tr>{rows}</table>'


def _cell(cell: Cell, scale: float) -> str:
    fill, ink = ("transparent", "inherit") if cell.ghost else colours(cell.value, scale)
    border = "1px dashed #888" if cell.ghost else "1px solid #888"
    text = escape(cell.text)
    if cell.marked:  # the brackets survive where a viewer strips the styles
        border, text = f"2px solid {'#888' if cell.ghost else INK}", f"<b>[{text}]</b>"
    return f'<td style="{BOX};background-color:{fill};color:{ink};border:{border}">{text}</td>'
