// The job table. Its filters and its page are in the address, so that a view can be shared.
import { el, show } from "./dom.js";
import { api, poll, poller } from "./live.js";
import {
  STATES, clock, duration, empty, fillSelect, groupLink, jobLink, jobsLink, number, panel, ranFor, remember, stateBadge, table,
} from "./parts.js";
import { note } from "./reasons.js";

const TYPING_PAUSE = 250;
const MAX_PARAMS = 6;
const printed = (pairs) => pairs.map(([name, value]) => name ? `${name}=${value}` : value).join(" ");

/** Those that set it apart from the other jobs of its sweep in the list. If it has none there, all. */
function tellingParams(job, jobs) {
  const sweep = jobs.filter((each) => each.name === job.name && each.group === job.group);
  const all = Object.entries(job.params);
  const differing = all.filter(([name, value]) => sweep.some((each) => each.params[name] !== value));
  return (differing.length ? differing : all).slice(0, MAX_PARAMS).map(([name, value]) => [name, value.slice(0, 80)]);
}

export function jobRows(jobs, now) {
  const name = (job) => [
    el("a", { href: jobLink(job.id) }, job.name ?? "unnamed"),
    el("span.quiet", { title: printed(Object.entries(job.params)) }, " ", printed(tellingParams(job, jobs))),
  ];
  return table([
    ["Job", name, ".name"],
    ["Id", (job) => job.id.slice(0, 8), ".id.wide"],
    ["State", stateBadge, ".bare"],
    ["Owner", (job) => job.owner, ".short"],
    ["Group", (job) => job.group && el("a", { href: groupLink(job.group) }, job.group), ".short"],
    ["GPUs", (job) => job.gpus],
    ["Context", (job) => job.context, ".short"],
    ["Age", ({ queued_at: at }) => at && el("span", { title: clock(at) }, duration(now - at)), ".number.wide"],
    ["Ran", (job) => job.state !== "queued" && ranFor(job, now), ".number"],
    ["Result or note", (job) => [job.results.length > 0 && el("b", printed(job.results), " "), note(job)], ".note.bare"],
  ], jobs, (job) => job.id, ".cards");
}

export function jobsPage(query, signal) {
  const field = (name, label) => el("input", { name, type: "search", placeholder: label, "aria-label": label });
  const choice = (name, label) => el("select", { name, "aria-label": label });
  const form = el("form.tools", { role: "search" },
    field("text", "Name, group, param or id"), choice("state", "State"), choice("owner", "Owner"), choice("context", "Context"),
    field("group", "Group"));
  const [newest, newer, older] = ["Newest", "Newer", "Older"].map((label) => el("button", { type: "button" }, label));
  const [rows, remark] = [el("div"), el("span.quiet", { role: "status" })];
  // The cursors of the pages before this one. The browser keeps them across Back and reloads.
  let trail = history.state ?? [];
  let next = null;
  let typing;
  const pollJobs = poller(signal);

  function offer(name, all, pairs) {
    const value = query.get(name) ?? "";
    const unlisted = value && !pairs.some(([each]) => each === value) ? [[value, value]] : [];
    fillSelect(form.elements[name], [["", all], ...pairs, ...unlisted], value);
  }

  function offerNames({ owners, contexts }) {
    offer("owner", "All owners", owners.map(({ name }) => [name, name]));
    offer("context", "All contexts", contexts.map(({ name }) => [name, name]));
  }

  function draw({ jobs, now, older: cursor = null, searched }, otherwise) {
    next = cursor;
    show(rows, jobs.length ? jobRows(jobs, now) : empty(otherwise));
    show(remark, searched && `Searched ${number(searched)} jobs. Older goes on from there.`);
    newest.ariaDisabled = !query.has("before");
    newer.ariaDisabled = !trail.length;
    older.ariaDisabled = !next;
  }

  function load() {
    next = null;
    pollJobs(api("jobs", query),
      (page) => draw(page, page.searched ? "No match so far." : query.size ? "No job matches." : "No jobs yet."),
      (error) => draw({ jobs: [] }, error));
  }

  function go(before, pages, push = false) {
    if (signal.aborted) return;
    const filled = [...new FormData(form), ["before", before]].filter(([, value]) => value);
    [query, trail] = [new URLSearchParams(filled), pages];
    remember(jobsLink(query), { push, state: trail });
    load();
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    if (target.matches("input")) typing = setTimeout(go, TYPING_PAUSE, null, []);
  });
  form.addEventListener("change", ({ target }) => target.matches("select") && go(null, []));
  newest.addEventListener("click", () => query.has("before") && go(null, [], true));
  newer.addEventListener("click", () => trail.length && go(trail.at(-1), trail.slice(0, -1), true));
  older.addEventListener("click", () => next && go(next, [...trail, query.get("before")], true));

  for (const name of ["text", "group"]) form.elements[name].value = query.get(name) ?? "";
  const kinds = [["submitted,queued", "waiting"], ["starting,running", "active"], ["failed,rejected", "failed or rejected"]];
  offer("state", "All states", [...kinds, ...STATES.map((state) => [state, state])]);
  offerNames({ owners: [], contexts: [] });
  poll(api("overview"), signal, offerNames);
  load();
  const paging = el("div.footing.paging", remark, el("div.tools", newest, newer, older));
  return [el("h1.unseen", "Jobs"), panel("jobs", "Jobs", form, rows, paging)];
}
