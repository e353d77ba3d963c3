// The tools on the design's canvas, by pointer and by keyboard. Places are in the part's units.

import { ORANGE, arrowTail, dot, drawDesign, frame } from "./drawing.js";
import { change, overview, state } from "./state.js";

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const { grid, bounds } = overview, [rows, columns] = grid.shape.slice(-2), SIZE = grid.size[0] / columns, GRIP = 16;
const canvas = document.getElementById("design"), chooser = document.getElementById("item");
const tool = () => document.querySelector("[name=tool]:checked").value;
const radius = () => document.getElementById("radius").valueAsNumber * SIZE;
const tidy = (value) => Number(value.toPrecision(12));

let cursor = [0, 1].map((axis) => grid.origin[axis] + grid.size[axis] / 2), isPointedAt = false, stroke = null;
export const selection = { key: null };
const valueOf = (field) => state.design.values[field.key] ?? field.value;
export const selected = () => allItems().find(({ key }) => key === selection.key);
export const isAddedHole = (key) => key?.startsWith("regions.") && !overview.regions.includes(key.slice("regions.".length));

// The added holes come from the page's own values, so that one which the server refuses can still be mended.
export function allItems() {
  const holes = Object.keys(state.design.values).filter((key) => key.endsWith(".circle.2")).map((key) => key.replace(".circle.2", ""));
  const added = holes.filter(isAddedHole).map((key) => ({
    key,
    fields: [["x", 0], ["y", 1], ["radius", null]].map(([label, axis], at) => ({ key: `${key}.circle.${at}`, label, axis })),
  }));
  return [...(state.view ?? overview).items.filter(({ key }) => !isAddedHole(key)), ...added];
}

// An item where the page's values put it, which the server may not have seen yet.
function placed(item) {
  const along = (axis) => item.fields.filter((field) => field.axis === axis);
  if (!item.centre) {
    const size = item.fields.find(({ label }) => label === "radius"), reach = size ? valueOf(size) : 0;
    const spans = [0, 1].map((axis) => {
      const ends = along(axis).length ? along(axis).map(valueOf) : bounds.map((corner) => corner[axis]);
      return ends.length === 1 ? [ends[0] - reach, ends[0] + reach] : ends.sort((a, b) => a - b);
    });
    return { ...item, spans, isRound: along(0).length === 1 && along(1).length === 1 };
  }
  const moved = (point) => point.map((value, axis) => value + (along(axis).length ? valueOf(along(axis)[0]) - along(axis)[0].value : 0));
  return { ...item, points: item.points.map(moved), centre: moved(item.centre) };
}

const movable = () => allItems().filter(({ fields }) => fields.some(({ axis }) => axis === 0 || axis === 1)).map(placed);

// A support or load near the point, or else the smallest region round it.
function itemAt(point) {
  const box = frame(canvas, grid), [x, y] = box.toCanvas(point);
  const distance = (item) => {
    const grips = [item.centre, ...item.points].map(box.toCanvas).concat(item.direction ? [arrowTail(item, box)] : []);
    return Math.min(...grips.map(([a, b]) => Math.hypot(a - x, b - y)));
  };
  const area = ({ spans }) => (spans[0][1] - spans[0][0]) * (spans[1][1] - spans[1][0]), items = movable();
  const near = items.filter((item) => item.centre && distance(item) < GRIP).sort((a, b) => distance(a) - distance(b));
  const round = items.filter(({ spans }) => spans?.every(([low, high], axis) => low <= point[axis] && point[axis] <= high));
  return near[0] ?? round.sort((a, b) => area(a) - area(b))[0];
}

// Shifts `fields` by whole elements from their `starts`, as far as they stay on the part.
function shift(fields, starts, offsets, gesture) {
  const values = { ...state.design.values };
  offsets.forEach((offset, axis) => {
    const own = fields.filter((field) => field.axis === axis), ends = own.map(({ key }) => starts[key]);
    const least = Math.min(0, bounds[0][axis] - Math.min(...ends)), most = Math.max(0, bounds[1][axis] - Math.max(...ends));
    const step = Math.min(most, Math.max(least, SIZE * Math.round(offset / SIZE)));
    for (const field of own) {
      if (tidy(starts[field.key] + step) !== valueOf(field)) values[field.key] = tidy(starts[field.key] + step);
    }
  });
  if (fields.some(({ key }) => values[key] !== state.design.values[key])) change({ values }, { route: "optimize" }, gesture);
}

const startsOf = (item) => Object.fromEntries(item.fields.map((field) => [field.key, valueOf(field)]));

function addHole(point) {
  let number = 1;
  while (overview.regions.includes(`hole_${number}`) || `regions.hole_${number}.circle.0` in state.design.values) number++;
  selection.key = `regions.hole_${number}`;
  const circle = [...point.map((value) => SIZE * Math.round(value / SIZE)), radius()];
  const added = Object.fromEntries(circle.map((value, at) => [`${selection.key}.circle.${at}`, tidy(value)]));
  document.querySelector("[name=tool][value=move]").checked = true;
  change({ values: { ...state.design.values, ...added } }, { route: "optimize" });
}

export function removeHole() {
  if (!isAddedHole(selection.key)) return;
  const values = Object.fromEntries(Object.entries(state.design.values).filter(([key]) => !key.startsWith(`${selection.key}.`)));
  selection.key = null;
  change({ values }, { route: "optimize" });
}

// All along the way, so that a fast stroke leaves no gaps, and through every layer of a solid.
function paint(from, to, gesture) {
  if (!state.design.density) return;
  const density = state.design.density.slice(), [dx, dy] = [to[0] - from[0], to[1] - from[1]], level = Number(tool() === "add"), reach = radius();
  for (let at = 0; at < rows * columns; at++) {
    const x = grid.origin[0] + SIZE * ((at % columns) + 0.5) - from[0], y = grid.origin[1] + SIZE * (rows - Math.floor(at / columns) - 0.5) - from[1];
    const share = Math.min(1, Math.max(0, (x * dx + y * dy) / (dx * dx + dy * dy) || 0));
    if (Math.hypot(x - share * dx, y - share * dy) > reach) continue;
    for (let own = at; own < density.length; own += rows * columns) density[own] = level;
  }
  change({ density, remark: { text: "Drawn by hand, and unpolished." } }, { route: "drawing" }, gesture);
}

export function drawEditor() {
  const box = frame(canvas, grid), item = selected() && placed(selected());
  const context = drawDesign(canvas, grid, state.design.density ?? new Float32Array(rows * columns), allItems().filter(({ centre }) => centre).map(placed));
  Object.assign(context, { lineWidth: 2, strokeStyle: ORANGE });
  if (tool() !== "move") {
    if (isPointedAt || canvas.matches(":focus-visible")) dot(context, ...box.toCanvas(cursor), radius() * box.scale, ORANGE, false);
  } else if (item?.centre) {
    dot(context, ...box.toCanvas(item.centre), 9, ORANGE, false);
  } else if (item?.fields.length) {
    const [[left, right], [bottom, top]] = item.spans, [width, height] = [(right - left) * box.scale, (top - bottom) * box.scale];
    context.beginPath();
    context.roundRect(...box.toCanvas([left, top]), width, height, item.isRound ? width / 2 : 0);
    context.stroke();
  }
}

const pointOf = (event) => frame(canvas, grid).toPart([event.offsetX, event.offsetY]);

canvas.onpointerdown = (event) => {
  if (event.button !== 0 || event.ctrlKey) return;
  canvas.setPointerCapture(event.pointerId);
  cursor = pointOf(event);
  if (tool() === "hole") return addHole(cursor);
  if (tool() !== "move") return paint(cursor, cursor, (stroke = {}));
  const item = itemAt(cursor);
  selection.key = item?.key ?? null;
  stroke = item && { fields: item.fields, starts: startsOf(item), from: cursor };
  state.onChange();
};
canvas.onpointermove = (event) => {
  const last = cursor;
  [cursor, isPointedAt] = [pointOf(event), true];
  if (stroke?.fields) shift(stroke.fields, stroke.starts, cursor.map((value, axis) => value - stroke.from[axis]), stroke);
  else if (stroke) paint(last, cursor, stroke);
  else if (tool() !== "move") drawEditor();
  canvas.style.cursor = tool() !== "move" ? "crosshair" : stroke || itemAt(cursor) ? "grab" : "default";
};
canvas.onlostpointercapture = () => (stroke = null);
canvas.onpointerleave = () => {
  isPointedAt = false;
  drawEditor();
};
canvas.onfocus = canvas.onblur = drawEditor;

canvas.onkeydown = (event) => {
  if (event.key === "Delete") return removeHole();
  if (!ARROWS[event.key] && event.key !== " ") return;
  event.preventDefault();
  const steps = (ARROWS[event.key] ?? [0, 0]).map((sign) => sign * SIZE * Math.ceil(Math.max(rows, columns) / 60)), last = cursor;
  if (tool() === "move") return selected() && shift(selected().fields, startsOf(selected()), steps);
  cursor = cursor.map((value, axis) => Math.min(bounds[1][axis], Math.max(bounds[0][axis], value + steps[axis])));
  if (tool() === "hole" && event.key === " ") addHole(cursor);
  else if (tool() !== "hole" && (event.key === " " || event.shiftKey)) paint(last, cursor);
  else drawEditor();
};

chooser.onchange = () => {
  selection.key = chooser.value || null;
  document.querySelector("[name=tool][value=move]").checked = true;
  state.onChange();
};
