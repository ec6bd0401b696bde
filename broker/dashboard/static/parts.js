// The pieces and formats that the pages share.
import { el, show } from "./dom.js";

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const TONES = {
  submitted: "waiting", queued: "waiting", starting: "busy", running: "busy",
  succeeded: "good", failed: "bad", rejected: "bad",
};

export const number = (value) => NUMBERS.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
export const empty = (text) => el("p.empty", text);
export const badge = (tone, text) => el(`span.badge.${tone}`, text);
export const toneOf = (state) => TONES[state] ?? "plain";
export const jobLink = (id) => `#/jobs/${id}`;
export const jobsLink = (filters) => `#/jobs?${new URLSearchParams(filters)}`;
export const groupLink = (name, view = {}) => `#/groups/${encodeURIComponent(name)}?${new URLSearchParams(view)}`;
export const STATES = ["submitted", "queued", "starting", "running", "succeeded", "failed", "cancelled", "rejected"];

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(bytes || 1) / 3));
  return `${number(bytes / 1000 ** power)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** Puts a view into the address without leaving the page. With `push`, Back returns to the last one. */
export function remember(hash, { push = false, state = history.state } = {}) {
  history[push ? "pushState" : "replaceState"](state, "", location.origin + location.pathname + hash);
}

export function stateBadge({ state, stale }) {
  return stale ? badge("waiting", `${state} (stale)`) : badge(toneOf(state), state);
}

export function duration(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  const [m, h, d] = [60, 3600, 86400].map((unit) => Math.floor(s / unit));
  return d ? `${d}d ${h % 24}h` : h ? `${h}h ${m % 60}m` : m ? `${m}m ${s % 60}s` : `${s}s`;
}

/** In the browser's time zone. */
export function clock(seconds) {
  const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - offset) * 1000).toISOString().slice(0, 19).replace("T", " ");
}

export const ranFor = (run, now) => run.started_at ? duration((run.ended_at ?? now) - run.started_at) : null;

export function panel(id, title, tools, ...body) {
  return el("section.panel", { id, "aria-label": title }, el("div.heading", el("h2", title), tools), body);
}

/** A column is its heading, its cell, and its classes. On a narrow screen, `cards` wraps each row. */
export function table(columns, rows, keyOf, look = "") {
  const head = columns.map(([title, , classes = ""]) => el(`th${classes}`, { scope: "col" }, title));
  const cells = (row) => columns.map(([title, cell, classes = ""]) =>
    el(`td${classes}`, { "data-label": title.dataset?.label ?? title }, cell(row)));
  return el("div.scroll", el(`table${look}`,
    el("thead", el("tr", head)),
    el("tbody", rows.map((row) => el("tr", { "data-key": keyOf(row) }, cells(row))))));
}

export function options(pairs) {
  return pairs.map(([value, label]) => el("option", { value, "data-key": `=${value}` }, label));
}

export function fillSelect(select, pairs, value) {
  show(select, options(pairs));
  if (select.value !== value) select.value = value;
}
