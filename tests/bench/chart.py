"""Renders the comparisons as an SVG bar chart."""

from html import escape

WIDTH, LABEL_WIDTH, MAX_BAR_WIDTH, ROW_HEIGHT = 720, 210, 400, 26


def render_svg(comparisons: dict[str, dict[str, float]]) -> str:
    elements = []
    y = 8
    for title, results in comparisons.items():
        y += ROW_HEIGHT
        elements.append(f'<text x="16" y="{y}" font-weight="bold">{escape(title)}</text>')
        for name, seconds in results.items():
            y += ROW_HEIGHT
            bar_width = MAX_BAR_WIDTH * seconds / max(results.values())
            ratio = "" if name == "penstock" else f" ({seconds / results['penstock']:.1f}x)"
            elements += [
                f'<text x="{LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABEL_WIDTH}" y="{y - 14}" width="{bar_width:.0f}" height="19" fill="{"#b4bcc8" if ratio else "#1d63d8"}"/>',
                f'<text x="{LABEL_WIDTH + bar_width + 6:.0f}" y="{y}">{seconds:.1f} s{ratio}</text>',
            ]
        y += ROW_HEIGHT // 2
    opening_tag = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 8}" font-family="sans-serif" font-size="13">'
    return "\n".join([opening_tag, '<rect width="100%" height="100%" fill="#fff"/>', *elements, "</svg>\n"])
