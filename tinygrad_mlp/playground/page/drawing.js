// What the three pictures share: colours, canvases, and the look of numbers and points.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function number(x, digits = 3) {
  const size = Math.abs(x);
  const isPlain = size >= 1e-3 && size < 10 ** digits;
  const text = x === 0 ? "0" : isPlain ? x.toPrecision(digits) : x.toExponential(digits - 1);
  return text.replace("e+", "e").replaceAll("-", "−");
}

export const count = (n) => n.toLocaleString("en");

// The style sheet's colours, and its rem in pixels.
export const look = {};
const shades = new Uint32Array(256);

export function readLook() {
  const style = getComputedStyle(document.documentElement);
  for (const name of "paper ink quiet rule positive negative delta high middle low".split(" ")) {
    look[name] = style.getPropertyValue(`--${name}`).trim();
  }
  look.rem = parseFloat(style.fontSize);
  const ramp = new OffscreenCanvas(256, 1).getContext("2d");
  ramp.fillStyle = ramp.createLinearGradient(0, 0, 256, 0);
  [look.low, look.middle, look.high].forEach((colour, k) => ramp.fillStyle.addColorStop(k / 2, colour));
  ramp.fillRect(0, 0, 256, 1);
  shades.set(new Uint32Array(ramp.getImageData(0, 0, 256, 1).data.buffer));
}

// Clears a canvas, and returns a pen that draws on it sharply, in CSS pixels.
export function freshPen(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `${0.85 * look.rem}px system-ui, sans-serif`;
  return { pen, width, height };
}

// Paints the response of neuron `j`, out of the bytes for its whole layer.
export function paintResponse(canvas, bytes, j) {
  const image = new ImageData(canvas.width, canvas.height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let k = 0; k < pixels.length; k++) pixels[k] = shades[bytes.charCodeAt(j * pixels.length + k)];
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// The classes differ in shape as well as colour: 1 is round, and 0 is square.
export function markPoint(pen, [x, y], label, radius, isHollow = false) {
  const colour = label ? look.positive : look.negative;
  pen.beginPath();
  if (label) pen.arc(x, y, radius, 0, 2 * Math.PI);
  else pen.rect(x - 0.88 * radius, y - 0.88 * radius, 1.76 * radius, 1.76 * radius);
  [pen.fillStyle, pen.strokeStyle] = isHollow ? [look.paper, colour] : [colour, look.paper];
  pen.lineWidth = radius / (isHollow ? 2.5 : 4);
  pen.fill();
  pen.stroke();
}
