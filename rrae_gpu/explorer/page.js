// The explorer's controls. All mechanics happen on the server.

import { $, display, rearrange } from "./display.js";
import { ARROWS, allItems, drawEditor, isAddedHole, removeHole, selected, selection } from "./editing.js";
import { latentAxes } from "./latent.js";
import { ask, change, overview, resume, settles, startAgain, state, travel } from "./state.js";

const VOLUME = "optimizer.volume_fraction", { units, shape } = overview.grid;
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};
const inputs = new Map(); // each with the field that it shows

function set(key, value, route, gesture) {
  const lifted = key === VOLUME ? overview.limits.filter((limit) => settingOf(limit) !== null).map((limit) => [limit.key, null]) : [];
  change({ values: { ...state.design.values, ...Object.fromEntries(lifted), [key]: value } }, { route }, gesture);
}

const settingOf = ({ key, value }) => (key in state.design.values ? state.design.values[key] : value);
const isLimited = () => overview.limits.some((limit) => settingOf(limit) !== null);

function numberInput(field, route, isOptional = false) {
  const input = element("input", { type: "number", step: "any", name: field.key, placeholder: isOptional ? "none" : "" });
  input.onchange = () => {
    if (input.value !== "") set(field.key, input.valueAsNumber, route);
    else if (isOptional && !input.validity.badInput) set(field.key, null, route);
    else showInputs(true);
  };
  // Enter also takes a volume that has not changed, which lifts the limits.
  input.onkeydown = ({ key }) => {
    if (key === "Enter" && field.key === VOLUME && isLimited()) input.onchange();
  };
  inputs.set(input, field);
  return input;
}

function addSlider(slider) {
  const { key, low, high, whole } = slider, name = key === VOLUME ? "Volume fraction" : key;
  const step = whole ? 1 : 10 ** Math.floor(Math.log10((high - low) / 50 || 1));
  const range = element("input", { type: "range", min: low, max: high, step: "any", ariaLabel: name });
  let gesture = {};
  const rounded = (value) => Math.min(high, Math.max(low, Number((step * Math.round(value / step)).toPrecision(12))));
  range.oninput = () => set(key, rounded(range.valueAsNumber), "decode", gesture);
  range.onchange = () => (gesture = {});
  range.onkeydown = (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    set(key, rounded(range.valueAsNumber + step * ARROWS[event.key].reduce((a, b) => a + b)), "decode");
  };
  inputs.set(range, slider);
  $("sliders").append(element("div", { className: "slider" }, element("label", { className: "field" }, name, numberInput(slider, "decode")), range));
}

// A number that is being typed is left alone.
function showInputs(isForced = false) {
  for (const [input, field] of inputs) {
    const value = String(settingOf(field) ?? "");
    if (isForced || input.dataset.shown !== value) input.value = input.dataset.shown = value;
  }
  $("sliders").classList.toggle("limited", isLimited());
}

let listed = "";

function showItems() {
  const items = allItems().filter(({ fields }) => fields.length), item = selected();
  const now = JSON.stringify([items.map(({ key }) => key), item?.key]);
  if (now !== listed) {
    listed = now;
    const options = items.map(({ key }) => element("option", { value: key }, key.replace(/s\./, " ")));
    $("item").replaceChildren(element("option", { value: "" }, "Choose one, or click it"), ...options);
    $("item").value = item?.key ?? "";
    for (const input of $("fields").querySelectorAll("input")) inputs.delete(input);
    $("fields").replaceChildren(...(item?.fields ?? []).map((field) => element("label", { className: "field" }, field.label, numberInput(field, "optimize"))));
  }
  for (const input of $("fields").querySelectorAll("input")) {
    const field = item?.fields.find(({ key }) => key === input.name);
    if (field) inputs.set(input, field);
  }
  $("remove").hidden = !isAddedHole(selection.key);
}

state.onChange = () => {
  document.body.ariaBusy = state.news !== null || state.errands > 0;
  $("undo").disabled = !state.history.past.length;
  $("redo").disabled = !state.history.future.length;
  showItems();
  showInputs();
  display();
};

$("check").onclick = () => ask("Checking the part as made…", "as-made");
$("downloads").onclick = async ({ target }) => {
  const answer = target.value && (await ask("Making the file…", "download", { extension: target.value }));
  if (!answer) return;
  const href = URL.createObjectURL(new Blob([Uint8Array.from(atob(answer.content), (letter) => letter.charCodeAt(0))]));
  element("a", { href, download: answer.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};
$("polish").onclick = async () => (await settles()) && change({}, { route: "polish" });
$("optimize").onclick = () => change({}, { route: "optimize" });
$("inverse").onsubmit = (event) => {
  event.preventDefault();
  change({}, { route: "inverse", body: { qoi: $("qoi").value, value: $("wanted").valueAsNumber } });
};
$("compares").onchange = $("case").onchange = () => {
  state.wanted = { compares: $("compares").checked, case: overview.cases[$("case").selectedIndex - 1] ?? null };
  rearrange();
  resume();
};
$("panels").onchange = rearrange;
$("undo").onclick = () => travel("past", "future");
$("redo").onclick = () => travel("future", "past");
$("reset").onclick = startAgain;
$("retry").onclick = resume;
$("remove").onclick = removeHole;
$("tools").oninput = drawEditor;
document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key) || event.target.type === "number") return;
  event.preventDefault();
  $(key === "y" || event.shiftKey ? "redo" : "undo").click();
};

function connectLatentMap() {
  const axes = latentAxes(overview.codes), map = $("latent");
  const move = (shares, gesture) => change({}, { route: "latent", body: { point: axes.toCode(shares) } }, gesture);
  let drag = null;
  map.onpointermove = ({ offsetX, offsetY }) => drag && move([offsetX / map.clientWidth, 1 - offsetY / map.clientHeight], drag);
  map.onpointerdown = (event) => {
    if (event.button !== 0) return;
    map.setPointerCapture(event.pointerId);
    drag = {};
    map.onpointermove(event);
  };
  map.onlostpointercapture = () => (drag = null);
  map.onkeydown = (event) => {
    if (!ARROWS[event.key] || !state.view) return;
    event.preventDefault();
    move(axes.toShares(state.design.due?.body?.point ?? state.view.latent).map((share, axis) => share + 0.02 * ARROWS[event.key][axis]));
  };
}

$("name").textContent = overview.name;
document.title = `${overview.name} · rrae-gpu explorer`;
overview.sliders.forEach(addSlider);
for (const [at, limit] of overview.limits.entries()) {
  const unit = units[["stress", "length", "energy"][at]];
  $("limits").append(element("label", { className: "field" }, limit.label + (unit ? ` (${unit})` : ""), numberInput(limit, "optimize", true)));
}
$("case").append(...overview.cases.map((name) => element("option", {}, name)));
$("case").hidden = overview.cases.length < 2;
for (const own of document.querySelectorAll(".trained")) own.hidden = !overview.codes;
$("inverse").hidden = !overview.inverts;
for (const own of document.querySelectorAll(".flat")) own.hidden = shape.length === 3;
if (overview.codes) connectLatentMap();
resume();
new ResizeObserver(rearrange).observe($("views"));
