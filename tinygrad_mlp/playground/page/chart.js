// The error against the steps, on a logarithmic scale.

import { byId, count, freshPen, look } from "./drawing.js";

// Errors below this power of ten lie along the bottom.
const LOWEST = -12;

export function drawChart(curve) {
  const { pen, width, height } = freshPen(byId("chart"));
  if (!curve.length) return;
  const power = (error) => Math.max(LOWEST, Math.log10(error));
  const powers = curve.flatMap((row) => row.slice(1).map(power));
  const high = Math.max(0, Math.ceil(Math.max(...powers)));
  const low = Math.min(-1, Math.floor(Math.min(...powers)));
  const [first, last] = [curve[0][0], curve.at(-1)[0]];
  const [left, top, bottom] = [2.7 * look.rem, 0.5 * look.rem, height - 1.2 * look.rem];
  const x = (step) => left + ((step - first) / (last - first || 1)) * (width - left - 2);
  const y = (p) => top + ((high - p) / (high - low)) * (bottom - top);

  Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
  const stride = Math.ceil(((high - low) * 1.1 * look.rem) / (bottom - top));
  for (let p = high; p >= low; p -= stride) {
    pen.fillStyle = look.rule;
    pen.fillRect(left, y(p), width, 1);
    pen.fillStyle = look.quiet;
    const label = Math.abs(p) < 4 ? String(Number(`1e${p}`)) : `1e${p}`.replace("-", "−");
    pen.fillText(label, left - look.rem / 4, y(p));
  }
  pen.textBaseline = "bottom";
  pen.fillText(`step ${count(last)}`, width, height);
  pen.textAlign = "left";
  pen.fillText(count(first), left, height);

  for (const [column, strokeStyle, dash] of [[2, look.quiet, [3, 3]], [1, look.ink, []]]) {
    pen.beginPath();
    for (const row of curve) if (column in row) pen.lineTo(x(row[0]), y(power(row[column])));
    pen.setLineDash(dash);
    Object.assign(pen, { strokeStyle, lineWidth: look.rem / 8, lineJoin: "round" }).stroke();
  }
}
