// The job table. Its filters and its page are in the address, so that a view can be shared.
import { el, show } from "./dom.js";
import { api, poll } from "./live.js";
import {
  clock, duration, empty, jobLink, jobsLink, number, options, panel, ranFor, stateBadge, table, why,
} from "./parts.js";

const STATES = ["submitted", "queued", "starting", "running", "succeeded", "failed", "cancelled", "rejected"];
const TYPING_PAUSE = 250;

export function jobRows(jobs, now) {
  const params = (job) => Object.entries(job.params).map((pair) => pair.join("=")).join(" ");
  const name = (job) => [
    el("a", { href: jobLink(job.id) }, job.name ?? "unnamed"), el("span.quiet", { title: params(job) }, " ", params(job)),
  ];
  return table([
    ["Job", name, ".name"],
    ["Id", (job) => job.id.slice(0, 8), ".id.wide"],
    ["State", stateBadge],
    ["Owner", (job) => job.owner, ".short"],
    ["Group", (job) => job.group && el("a", { href: jobsLink({ group: job.group }) }, job.group), ".short.wide"],
    ["Context", (job) => job.context, ".short.wide"],
    ["Age", ({ queued_at: at }) => at && el("span", { title: clock(at) }, duration(now - at)), ".number.wide"],
    ["Ran", (job) => job.state !== "queued" && ranFor(job, now), ".number.wide"],
    ["Note", (job) => el("span", { title: job.message }, why(job)), ".note.wide"],
  ], jobs, (job) => job.id);
}

export function jobsPage(query, signal) {
  const field = (name, label) => el("input", { name, type: "search", placeholder: label, "aria-label": label });
  const choice = (name, label) => el("select", { name, "aria-label": label });
  const form = el("form.tools", { role: "search" },
    field("text", "Name, param or id"), choice("state", "State"), choice("owner", "Owner"), choice("context", "Context"),
    field("group", "Group"));
  const [newest, newer, older] = ["Newest", "Newer", "Older"].map((label) => el("button", { type: "button" }, label));
  const [rows, note] = [el("div"), el("span.quiet", { role: "status" })];
  // The cursors of the pages before this one. The browser keeps them across Back and reloads.
  let trail = history.state ?? [];
  let next = null;
  let asking = new AbortController();
  let typing;

  function offer(name, all, pairs) {
    const value = query.get(name) ?? "";
    const unlisted = value && !pairs.some(([each]) => each === value) ? [[value, value]] : [];
    show(form.elements[name], options([["", all], ...pairs, ...unlisted]));
    if (form.elements[name].value !== value) form.elements[name].value = value;
  }

  function offerNames({ owners, contexts }) {
    offer("owner", "All owners", owners.map(({ name }) => [name, name]));
    offer("context", "All contexts", contexts.map(({ name }) => [name, name]));
  }

  function draw({ jobs, now, older: cursor = null, searched }, otherwise) {
    next = cursor;
    show(rows, jobs.length ? jobRows(jobs, now) : empty(otherwise));
    show(note, searched && `Searched ${number(searched)} jobs. Older goes on from there.`);
    newest.ariaDisabled = !query.has("before");
    newer.ariaDisabled = !trail.length;
    older.ariaDisabled = !next;
  }

  function load() {
    asking.abort();
    asking = new AbortController();
    next = null;
    poll(api("jobs", query), AbortSignal.any([signal, asking.signal]),
      (page) => draw(page, page.searched ? "No match so far." : query.size ? "No job matches." : "No jobs yet."),
      (error) => draw({ jobs: [] }, error));
  }

  function go(before, pages) {
    if (signal.aborted) return;
    const filled = [...new FormData(form), ["before", before]].filter(([, value]) => value);
    [query, trail] = [new URLSearchParams(filled), pages];
    history.replaceState(trail, "", location.origin + location.pathname + jobsLink(query));
    load();
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    if (target.matches("input")) typing = setTimeout(go, TYPING_PAUSE, null, []);
  });
  form.addEventListener("change", ({ target }) => target.matches("select") && go(null, []));
  newest.addEventListener("click", () => go(null, []));
  newer.addEventListener("click", () => trail.length && go(trail.at(-1), trail.slice(0, -1)));
  older.addEventListener("click", () => next && go(next, [...trail, query.get("before")]));

  for (const name of ["text", "group"]) form.elements[name].value = query.get(name) ?? "";
  offer("state", "All states", [["starting,running", "active"], ...STATES.map((state) => [state, state])]);
  offerNames({ owners: [], contexts: [] });
  poll(api("overview"), signal, offerNames);
  load();
  const paging = el("div.footing.paging", note, el("div.tools", newest, newer, older));
  return [el("h1.unseen", "Jobs"), panel("jobs", "Jobs", form, rows, paging)];
}
