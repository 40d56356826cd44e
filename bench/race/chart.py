"""eilbote's rate over the fastest peer's, as a bar for each workload."""

from xml.sax.saxutils import escape

from .tables import RATE, Part, best_peer, over_best_peer

WIDTH, LEFT, LONGEST_BAR, TOP, ROW = 760, 150, 430, 60, 26
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 }
.note { fill: #59636e }
.ahead { fill: #0969da }
.behind { fill: #bc4c00 }
line { stroke: #1f2328; stroke-dasharray: 3 3 }
"""


def svg(part: Part) -> str:
    leads = {workload: lead for workload, results in part.items() if (lead := over_best_peer(results, RATE))}
    unit, bottom = LONGEST_BAR / max([1, *leads.values()]), TOP + ROW * len(leads)
    level = LEFT + unit
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 10}" width="{WIDTH}">',
        f"<style>{STYLE}</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text class="title" x="12" y="24">Records per second: eilbote over the fastest other producer</text>',
        f'<text class="note" x="{level:.0f}" y="{TOP - 10}" text-anchor="middle">equal</text>',
    ]
    for row, (workload, lead) in enumerate(sorted(leads.items(), key=lambda item: -item[1])):
        y, length, kind = TOP + row * ROW, lead * unit, "ahead" if lead >= 1 else "behind"
        label = f'{lead:.2f}× <tspan class="note">{best_peer(part[workload], RATE)}</tspan>'
        lines += [
            f'<text x="{LEFT - 10}" y="{y + 15}" text-anchor="end">{escape(workload)}</text>',
            f'<rect class="{kind}" x="{LEFT}" y="{y + 2}" width="{length:.0f}" height="18"/>',
            f'<text x="{max(LEFT + length, level) + 8:.0f}" y="{y + 15}">{label}</text>',
        ]
    lines.append(f'<line x1="{level:.0f}" x2="{level:.0f}" y1="{TOP - 4}" y2="{bottom}"/>')
    return "\n".join([*lines, "</svg>\n"])
