// The design on the page, its history, and the requests that keep its figures true.
//
// Every change makes a new design, which is `due` for a request. A view holds the server's figures, and is current only
// while the design that it was made for is the page's. Remarks and verdicts belong to their design, and go with it.

import { decoded } from "./drawing.js";
import { memoryOf } from "./memory.js";

export const overview = await (await fetch("api/overview")).json();
const MOST_KEPT = Math.max(5, Math.min(100, Math.floor(3e6 / overview.grid.shape.reduce((a, b) => a * b))));
const FROM_THE_DRAWING = ["drawing", "polish"], CHECK = { route: "drawing" };

const { keep, recall } = await memoryOf(overview.identity);
const first = () => ({ values: Object.fromEntries(overview.sliders.map(({ key, value }) => [key, value])), due: { route: "decode" } });
const history = (await recall("history")) ?? { past: [], future: [] };
keep("history", history);
const asRestored = (design) => ({ ...design, errand: null, due: design.due ?? CHECK });

export const state = {
  design: asRestored((await recall("design")) ?? first()),
  view: null,
  wanted: { compares: false, case: null },
  news: null, // while there is work
  errands: 0,
  failure: null,
  history,
  onChange: () => {},
};
export const isCurrent = () => state.view?.design === state.design;
export const isAsWanted = () => state.view?.compares === state.wanted.compares && state.view.case === state.wanted.case;

function encoded(values) {
  const bytes = new Uint8Array(values.buffer), parts = [];
  for (let at = 0; at < bytes.length; at += 8192) parts.push(String.fromCharCode(...bytes.subarray(at, at + 8192)));
  return btoa(parts.join(""));
}

async function post(route, body, signal) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal };
  const response = await fetch(`api/${route}`, options).catch(() => Promise.reject(new Error("The server does not answer. Is it still running?")));
  const answer = await response.json().catch(() => Promise.reject(new Error("The server failed. Its terminal says why.")));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// An answer that comes too late is still shown during a drag, as out of date. It never replaces a drawing.
function take(answer, design) {
  const fields = Object.fromEntries(["density", "stress", "surrogate", "error"].map((name) => [name, answer[name] && decoded(answer[name])]));
  state.view = { ...answer, ...fields, design };
  if (design === state.design || !FROM_THE_DRAWING.includes(state.design.due.route)) state.design.density = fields.density;
  if (design !== state.design || answer.job) return;
  for (const name of ["values", "remark", "made"]) design[name] = answer[name] ?? design[name];
  design.due = null;
  keep("design", design);
}

let polling = null, working = null;

async function follow(design) {
  const { route, body } = design.due, drawing = FROM_THE_DRAWING.includes(route) ? { density: encoded(design.density) } : {};
  let answer = await post(route, { values: design.values, ...state.wanted, ...body, ...drawing });
  while (true) {
    if (answer.density) take(answer, design);
    if (!answer.job || design !== state.design) return;
    state.news = answer.news;
    polling = new AbortController();
    const next = post("more", { job: answer.job }, polling.signal);
    state.onChange();
    answer = await next;
  }
}

// One request is in flight at a time, so a drag skips what it has passed, and ends on its last position.
async function work() {
  while (!state.failure) {
    const { design } = state;
    if (!design.due && isAsWanted()) break;
    design.due ??= CHECK;
    state.news = design.due.route === "inverse" ? "Searching" : "Waiting for the server";
    state.onChange();
    await follow(design).catch((error) => {
      if (design === state.design) state.failure = error.message;
    });
  }
}

export function resume() {
  state.failure = null;
  working ??= work().finally(() => {
    working = state.news = null;
    state.onChange();
  });
  state.onChange();
}

function show(design) {
  state.design = design;
  polling?.abort();
  resume();
  keep("design", design);
}

let lastGesture = null;

// Changes that share a `gesture` are undone together.
export function change(changes, due, gesture = {}) {
  if (gesture !== lastGesture) {
    history.past = [...history.past, state.design].slice(-MOST_KEPT);
    history.future = [];
    keep("history", history);
  }
  lastGesture = gesture;
  show({ ...state.design, remark: null, made: null, errand: null, ...changes, due });
}

export const startAgain = () => change(first(), first().due);

export function travel(from, to) {
  if (!history[from].length) return;
  history[to].push(state.design);
  lastGesture = null;
  show(asRestored(history[from].pop()));
  keep("history", history);
}

// Waits for the design's figures. It is false if they fail, or if another design has taken its place by then.
export async function settles() {
  const { design } = state;
  while (working) await working;
  return design === state.design && !state.failure;
}

// A request about the design, once it has settled. What it finds, or why it failed, stays with that design.
export async function ask(text, route, body) {
  const { design } = state;
  design.errand = { text };
  state.errands++;
  state.onChange();
  try {
    if (!(await settles())) throw new Error("The figures are out of date, so nothing was made.");
    const answer = await post(route, { values: design.values, density: encoded(design.density), ...body });
    Object.assign(design, { made: answer.made ?? design.made, errand: null });
    keep("design", state.design);
    return answer;
  } catch (error) {
    design.errand = { text: error.message, isBad: true };
  } finally {
    state.errands--;
    state.onChange();
  }
}
