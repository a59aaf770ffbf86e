// The samples over the network's output, and what pointing at them does.

import { byId, freshPen, look, markPoint } from "./drawing.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamped = (share) => Math.max(0.01, Math.min(0.99, share));
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

// From the plane to a square of side `size`, with y downwards.
const placed = ({ centre, reach }, [x1, x2], size) => [
  (0.5 + (x1 - centre[0]) / reach / 2) * size,
  (0.5 - (x2 - centre[1]) / reach / 2) * size,
];

export function drawPreview(canvas, preview) {
  const { pen, width } = freshPen(canvas);
  const radius = width / (preview.points.length < 10 ? 9 : 24);
  for (const point of preview.points) markPoint(pen, placed(preview, point, width), point[2], radius);
}

export class Plane {
  canvas = byId("plane");
  // The keyboard's cursor, as shares of the side.
  cursor = [0.5, 0.5];

  constructor({ onPick, onAdd, onMove }) {
    const { canvas } = this;
    const tool = () => document.querySelector("[name=tool]:checked").value;
    const spotOf = (event) => [event.offsetX, event.offsetY].map((x) => clamped(x / canvas.clientWidth));
    let lastAdded = null;
    const use = (spot) => {
      if (tool() === "pick") return onPick(this.nearest(spot));
      const { centre, reach } = this.setup;
      lastAdded = spot;
      onAdd(centre[0] + (2 * spot[0] - 1) * reach, centre[1] - (2 * spot[1] - 1) * reach, tool());
    };
    // Picking waits for the click, so that a finger may scroll the page. Adding follows a drag.
    canvas.onclick = (event) => tool() === "pick" && use(spotOf(event));
    canvas.onpointerdown = (event) => tool() !== "pick" && event.button === 0 && use(spotOf(event));
    canvas.onpointermove = (event) => {
      if (!event.buttons) lastAdded = null;
      if (lastAdded && tool() !== "pick" && distance(spotOf(event), lastAdded) > 0.06) use(spotOf(event));
    };
    canvas.onkeydown = (event) => {
      const arrow = ARROWS[event.key];
      if (!arrow && event.key !== "Enter") return;
      event.preventDefault();
      this.hasCursor = true;
      if (arrow) this.cursor = this.cursor.map((share, k) => clamped(share + arrow[k] / 40));
      else use(this.cursor);
      onMove();
    };
    canvas.onfocus = canvas.onblur = () => {
      this.hasCursor = canvas.matches(":focus-visible");
      onMove();
    };
  }

  nearest(spot) {
    const distances = this.setup.points.map((point) => distance(placed(this.setup, point, 1), spot));
    const least = Math.min(...distances);
    return least < 0.08 ? distances.indexOf(least) : null;
  }

  // `neuron` is the one whose response fills the plane.
  draw(setup, frame, neuron) {
    this.setup = setup;
    const { pen, width: size } = freshPen(this.canvas);
    const at = (point) => placed(setup, point, size);
    pen.drawImage(neuron.canvas, 0, 0, size, size);
    this.drawAxes(pen, size, at);

    pen.beginPath();
    for (const segment of neuron.isOutput ? frame.boundary : []) {
      pen.moveTo(...at(segment));
      pen.lineTo(...at(segment.slice(2)));
    }
    Object.assign(pen, { strokeStyle: look.ink, lineWidth: look.rem / 7, lineCap: "round" });
    pen.stroke();

    const radius = size / (setup.points.length < 12 ? 36 : setup.points.length < 150 ? 72 : 90);
    for (const point of byId("show-held-out").checked ? setup.held_out : []) {
      markPoint(pen, at(point), point[2], size / 125, true);
    }
    for (const point of setup.points) markPoint(pen, at(point), point[2], radius);
    if (frame.sample !== null) {
      const point = setup.points[frame.sample];
      for (const [colour, lineWidth] of [[look.paper, look.rem / 2.2], [look.delta, look.rem / 4.5]]) {
        pen.beginPath();
        pen.arc(...at(point), radius + look.rem / 2, 0, 2 * Math.PI);
        Object.assign(pen, { strokeStyle: colour, lineWidth }).stroke();
      }
      markPoint(pen, at(point), point[2], radius);
    }
    if (this.hasCursor) {
      const [x, y] = this.cursor.map((share) => share * size);
      pen.fillStyle = look.delta;
      pen.fillRect(x - look.rem, y - 1, 2 * look.rem, 2);
      pen.fillRect(x - 1, y - look.rem, 2, 2 * look.rem);
    }
    const caption = !setup.points.length ? "Click here to add points" : neuron.isOutput ? "" : neuron.name;
    Object.assign(pen, { font: `600 ${1.1 * look.rem}px system-ui`, fillStyle: look.ink, textAlign: "center" });
    pen.fillText(caption, size / 2, 1.2 * look.rem);
  }

  drawAxes(pen, size, at) {
    const { reach } = this.setup;
    const [gap, margin] = [reach > 3 ? 5 : 1, look.rem / 3];
    Object.assign(pen, { fillStyle: look.ink, textBaseline: "middle" });
    const isInside = (pixel) => pixel > 3 * look.rem && pixel < size - 3 * look.rem;
    for (let tick = -2 * gap; tick <= 2 * gap; tick += gap) {
      const [x, y] = at([tick, tick]);
      const text = String(tick).replace("-", "−");
      pen.globalAlpha = 0.12;
      pen.fillRect(x, 0, 1, size);
      pen.fillRect(0, y, size, 1);
      pen.globalAlpha = 0.8;
      if (isInside(x)) pen.fillText(text, x + margin / 2, size - 2 * margin);
      if (isInside(y)) pen.fillText(text, margin, y - 1.5 * margin);
    }
    pen.fillText("x₁", size - 4 * margin, size - 2.4 * margin);
    pen.fillText("x₂", margin, 2.4 * margin);
    pen.globalAlpha = 1;
  }
}
