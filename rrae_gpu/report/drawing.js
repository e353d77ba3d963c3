// Draws designs, stress, supports and loads on canvases, for the explorer and the reports. A `grid` is scenes.grid_of.

export const BLUE = "#1f5fbf", RED = "#c81e1e", ORANGE = "#e0761b", SOFT = "#5b6577";
const SIDE = 18, MARGIN = 36, ARROW = 28; // the colour bar lies in the lower margin

export function short(value, digits = 4) {
  const size = Math.abs(value);
  if (!size || (size >= 1e-3 && size < 1e6)) return String(Number(value.toPrecision(digits)));
  const [mantissa, power] = value.toExponential(digits - 1).split("e");
  return `${Number(mantissa)}×10${String(Number(power)).replace(/./g, (sign) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[sign] ?? "⁻")}`;
}

export function decoded(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Float32Array(bytes.buffer);
}

export function blank(canvas) {
  const ratio = devicePixelRatio, context = canvas.getContext("2d");
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = canvas.clientHeight * ratio;
  context.scale(ratio, ratio);
  context.font = "12px system-ui, sans-serif";
  return context;
}

export function dot(context, x, y, radius, colour, isFilled = true) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = context.strokeStyle = colour;
  if (isFilled) context.fill();
  else context.stroke();
}

export function polygon(context, points) {
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  context.closePath();
}

// Where the grid sits in so much room, the size of a cell in pixels, and the maps between the two.
export function frame({ clientWidth, clientHeight }, grid) {
  const [rows, columns] = grid.shape.slice(-2);
  const cell = Math.max(1e-3, Math.min((clientWidth - 2 * SIDE) / columns, (clientHeight - 2 * MARGIN) / rows));
  const width = cell * columns, height = cell * rows, scale = width / grid.size[0];
  const left = (clientWidth - width) / 2, top = (clientHeight - height) / 2;
  const toCanvas = ([x, y]) => [left + (x - grid.origin[0]) * scale, top + height - (y - grid.origin[1]) * scale];
  const toPart = ([x, y]) => [grid.origin[0] + (x - left) / scale, grid.origin[1] + (top + height - y) / scale];
  return { cell, scale, width, height, left, top, toCanvas, toPart };
}

// A solid is seen from the front: the largest value through its layers, or with `isXRay`, half that and half the mean.
function fromTheFront(grid, values, isXRay) {
  if (grid.shape.length === 2) return values;
  const [layers, rows, columns] = grid.shape, most = new Float32Array(rows * columns), mean = most.slice();
  values.forEach((value, at) => {
    most[at % most.length] = Math.max(most[at % most.length], value);
    mean[at % most.length] += value / layers;
  });
  return isXRay ? most.map((value, at) => (value + mean[at]) / 2) : most;
}

// Each pixel has a colour of the `palette`, and fades to white as its cover falls.
function paint(context, [rows, columns], palette, shareOf, coverOf, box) {
  const image = new ImageData(columns, rows), buffer = new OffscreenCanvas(columns, rows), last = palette.length - 1;
  for (let at = 0; at < rows * columns; at++) {
    const colour = palette[Math.min(last, Math.floor(last * shareOf(at))) || 0], cover = coverOf(at);
    for (let channel = 0; channel < 3; channel++) image.data[4 * at + channel] = 255 + cover * (colour[channel] - 255);
    image.data[4 * at + 3] = 255;
  }
  buffer.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(buffer, box.left, box.top, box.width, box.height);
  context.strokeStyle = "#c4cad6";
  context.strokeRect(box.left, box.top, box.width, box.height);
}

// On a white plate beyond the arrow's tail, inside the canvas, and clear of the boxes in `taken`.
function drawLabel(context, marker, box, taken) {
  const { clientWidth, clientHeight } = context.canvas, [x, y] = arrowTail(marker, box), height = 16;
  const width = Math.min(context.measureText(marker.label).width, clientWidth - 8) + 6;
  const left = Math.max(0, Math.min(clientWidth - width, x - (width * (1 + marker.direction[0])) / 2));
  const overlaps = (top) => taken.some((own) => top < own.top + own.height && own.top < top + height && left < own.left + own.width && own.left < left + width);
  const away = marker.direction[1] > 0 ? 1 : -1, tops = Array.from({ length: 120 }, (_, at) => y - 8 + (at % 2 ? -away : away) * 2 * at);
  const top = tops.find((own) => own >= 0 && own + height <= clientHeight && !overlaps(own)) ?? 0;
  taken.push({ left, top, width, height });
  context.fillStyle = "#ffffffe6";
  context.fillRect(left, top, width, height);
  context.fillStyle = RED;
  context.fillText(marker.label, left + 3, top + 12, width - 6);
}

export function arrowTail(marker, box) {
  const [x, y] = box.toCanvas(marker.centre);
  return [x - ARROW * marker.direction[0], y + ARROW * marker.direction[1]];
}

// Returns the box round the arrow.
function drawLoad(context, marker, box) {
  for (const point of marker.points) dot(context, ...box.toCanvas(point), marker.points.length > 1 ? 1.5 : 3, RED);
  const [x, y] = box.toCanvas(marker.centre), [dx, dy] = [marker.direction[0], -marker.direction[1]];
  const along = (back, side) => [x - back * dx - side * dy, y - back * dy + side * dx];
  polygon(context, [along(0, 0), along(11, 6), along(11, 1.5), along(ARROW, 1.5), along(ARROW, -1.5), along(11, -1.5), along(11, -6)]);
  Object.assign(context, { fillStyle: RED, strokeStyle: "#fff", lineWidth: 2 });
  context.stroke();
  context.fill();
  const [tailX, tailY] = arrowTail(marker, box);
  return { left: Math.min(x, tailX) - 4, top: Math.min(y, tailY) - 4, width: Math.abs(x - tailX) + 8, height: Math.abs(y - tailY) + 8 };
}

function drawSupport(context, marker, box) {
  const size = marker.points.length > 1 ? 4 : 8;
  for (const [x, y] of marker.points.map(box.toCanvas)) {
    dot(context, x, y, 2, BLUE);
    const triangles = { x: [[x - 1.6 * size, y - size], [x - 1.6 * size, y + size]], y: [[x - size, y + 1.6 * size], [x + size, y + 1.6 * size]] };
    for (const axis of marker.fix.replace("z", "")) {
      polygon(context, [[x, y], ...triangles[axis]]);
      context.fill();
    }
  }
}

export function drawDesign(canvas, grid, density, markers) {
  const context = blank(canvas), box = frame(canvas, grid), shade = fromTheFront(grid, density, true);
  paint(context, grid.shape.slice(-2), [[0, 0, 0]], () => 0, (at) => shade[at], box);
  for (const marker of markers) if (marker.fix) drawSupport(context, marker, box);
  const loads = markers.filter(({ direction }) => direction), taken = loads.map((marker) => drawLoad(context, marker, box));
  for (const marker of loads) drawLabel(context, marker, box, taken);
  return context;
}

// The scale ends at `top`. `peak` is ringed, and a `warning` replaces the colours.
export function drawStress(canvas, grid, { stress, density, top, peak, warning }) {
  const context = blank(canvas), box = frame(canvas, grid), shape = grid.shape.slice(-2);
  const shown = fromTheFront(grid, stress), cover = fromTheFront(grid, density);
  if (warning) {
    paint(context, shape, [[0, 0, 0]], () => 0, (at) => 0.15 * cover[at], box);
    Object.assign(context, { font: "600 20px system-ui, sans-serif", textAlign: "center", fillStyle: RED });
    return context.fillText(warning, box.left + box.width / 2, box.top + box.height / 2);
  }
  paint(context, shape, grid.colours, (at) => shown[at] / top, (at) => Math.min(1, 2 * cover[at]), box);
  const width = Math.min(260, canvas.clientWidth - 2 * SIDE), bar = { left: (canvas.clientWidth - width) / 2, top: box.top + box.height + 10, width, height: 8 };
  paint(context, [1, 256], grid.colours, (at) => at / 255, () => 1, bar);
  context.fillStyle = SOFT;
  for (const share of [0, 0.5, 1]) {
    const text = (share === 1 ? "≥" : "") + short(share * top, 3);
    context.fillText(text, bar.left + share * (width - context.measureText(text).width), bar.top + 21, width / 3);
  }
  context.lineWidth = 2;
  if (peak) dot(context, ...box.toCanvas(peak), 7, "#12b5cb", false);
}
