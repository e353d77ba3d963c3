// Shows the state: figures, verdicts and pictures.

import { drawStress, frame, short } from "./drawing.js";
import { drawEditor } from "./editing.js";
import { drawLatent } from "./latent.js";
import { solidView } from "./solid.js";
import { isAsWanted, isCurrent, overview, state } from "./state.js";

export const $ = (id) => document.getElementById(id);
const { grid } = overview, isSolid = grid.shape.length === 3;
const QUANTITIES = { compliance: "energy", volume_fraction: null, peak_stress: "stress", max_displacement: "length", displacement_at: "length", mass: "mass" };
const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

function withUnit(value, quantity) {
  const unit = grid.units[quantity] ?? "";
  return unit === "t" ? `${short(1000 * value)} kg` : `${short(value)} ${unit}`.trim();
}

function say(id, text, isBad = false) {
  if ($(id).textContent !== text) $(id).textContent = text;
  $(id).classList.toggle("bad", isBad);
}

function showStatus() {
  const { view, news, failure } = state;
  if (failure) return say("status", `${isCurrent() ? "" : "Out of date. "}${failure}`, true);
  if (!isCurrent()) return say("status", `Out of date. ${news}…`);
  if (news) return say("status", `${news}…`);
  const notes = view.figures.notes.filter((note) => !note.includes("filled or emptied"));
  say("status", [view.figures.reason ?? "Checked by FE on the grid", ...notes].map(sentence).join(" "), !view.figures.ok);
}

function showVerdict({ remark, made, errand }) {
  say("errand", errand?.text ?? "", errand?.isBad);
  say("remark", remark?.text ?? "", remark?.is_bad);
  if (!made) return say("made", "");
  const figures = made.peak_stress === null ? [] : [`peak stress ${withUnit(made.peak_stress, "stress")}, largest displacement ${withUnit(made.max_displacement, "length")}`];
  if (made.displacement_at !== null) figures.push(`${withUnit(made.displacement_at, "length")} at the limit's point`);
  const problems = [made.reason, ...made.notes].filter(Boolean);
  say("made", `As made: ${[...figures, ...problems].join("; ")}.`, !made.ok || made.loose_pieces > 0);
}

function showFigures({ figures }) {
  for (const [name, quantity] of Object.entries(QUANTITIES)) {
    $(name).parentElement.hidden = !(name in figures);
    $(name).textContent = name in figures ? withUnit(figures[name], quantity) : "";
    $(name).dataset.value = figures[name];
  }
  $("governing").textContent = overview.cases.length > 1 ? ` in ${figures.peak_case}` : "";
  $("figures").classList.toggle("broken", figures.faults.includes("no_load_path"));
}

let showSolid = null;
if (isSolid) {
  await new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src: "plotly.js", onload })));
  showSolid = solidView($("solid"), grid);
}
$("stress").hidden = isSolid;
$("solid").hidden = !isSolid;

function showStress(view) {
  const { figures, stress, density, top, surrogate } = view, warning = figures.faults.includes("no_load_path") ? "No load path" : null;
  const peak = view.case === null || view.case === figures.peak_case ? figures.peak_location : null;
  $("peak").textContent = warning ? "" : `peak ${withUnit(view.peak, "stress")}${peak && !isSolid ? ", ringed" : ""}`;
  if (!isSolid) drawStress($("stress"), grid, { stress, density, top, peak, warning });
  else if ($("solid").offsetParent) showSolid({ density, stress: warning ? null : stress, top, markers: view.items.filter(({ centre }) => centre) });
  if (!surrogate) return;
  drawStress($("surrogate"), grid, { stress: surrogate, density: surrogate.map((value, at) => Math.max(density[at], (10 * value) / top)), top });
  drawStress($("error"), grid, { stress: view.error, density: density.map(() => 1), top: top / 2, warning });
  $("surrogate_error").textContent = warning ? "" : `${(100 * view.surrogate_error).toFixed(1)}% overall`;
}

// The panels go side by side or one above another, whichever draws the part larger.
function arrange() {
  const { clientWidth, clientHeight, children } = $("views"), panels = $("panels").value;
  const isShown = [panels !== "stress", panels !== "design", state.wanted.compares, state.wanted.compares], count = isShown.filter(Boolean).length;
  isShown.forEach((own, at) => (children[at].hidden = !own));
  const cell = (across) => frame({ clientWidth: clientWidth / across - 20, clientHeight: clientHeight / Math.ceil(count / across) - 40 }, grid).cell;
  const across = [Math.min(2, count), 1, clientWidth > 260 * count ? count : 1].reduce((best, own) => (!isSolid && cell(own) > cell(best) ? own : best));
  $("views").style.setProperty("--across", across);
}

let drawn = null, isDue = false;

function drawPictures() {
  const { view, design } = state;
  isDue = false;
  drawEditor();
  if (!view) return;
  if (view !== drawn) showStress((drawn = view));
  if (overview.codes) drawLatent($("latent"), overview, design.due?.body?.point ?? view.latent);
}

// Words change at once, and pictures with the next frame.
export function display() {
  document.body.classList.toggle("stale", !isCurrent());
  document.body.classList.toggle("other-view", !isAsWanted());
  $("retry").hidden = !state.failure;
  showStatus();
  showVerdict(state.design);
  if (state.view) showFigures(state.view);
  if (!isDue) requestAnimationFrame(drawPictures);
  isDue = true;
}

export function rearrange() {
  arrange();
  drawn = null;
  display();
}
