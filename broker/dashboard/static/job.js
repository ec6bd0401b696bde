// One job: its facts, why it waits, its log, attempts, timeline and spec.
import { el, show } from "./dom.js";
import { api, poll } from "./live.js";
import { logPanel } from "./log.js";
import {
  badge, clock, duration, empty, groupLink, jobLink, jobsLink, number, panel, ranFor, size, stateBadge, table, toneOf,
} from "./parts.js";
import { why } from "./reasons.js";

export function jobPage(id, query, signal) {
  const [top, bottom, log] = [el("div.stack"), el("div.stack"), logPanel(id, query, signal)];
  poll(api(`jobs/${encodeURIComponent(id)}`), signal, (job) => {
    document.title = `${job.name ?? job.id} · kube-broker`;
    show(top, title(job), facts(job), waiting(job));
    show(bottom, attempts(job), el("div.pair.even", timeline(job), panel("spec", "Spec", null, el("pre", job.spec))));
    log.follow(job);
  }, (error) => {
    show(top, el("h1", "No such job"), el("p", error));
    show(bottom);
    log.follow(null);
  });
  return [top, log.element, bottom];
}

const isWaiting = (job) => job.state === "queued" || job.state === "submitted";

function title(job) {
  return el("div.title",
    el("div.line", el("h1", job.name ?? "unnamed"), stateBadge(job), el("span.id", job.id)),
    job.stale && el("p", "Its context is not ready, so this is the last that was heard of it."),
    !isWaiting(job) && (job.reason || job.message) && el("p", why(job)));
}

function facts(job) {
  const filter = (name) => job[name] && el("a", { href: jobsLink({ [name]: job[name] }) }, job[name]);
  const lines = (texts) => texts.length ? texts.map((text) => el("div", text)) : null;
  const known = Object.entries({
    Owner: filter("owner"),
    Group: job.group && el("a", { href: groupLink(job.group) }, job.group),
    Context: filter("context"),
    GPUs: job.gpus || null,
    Priority: job.priority || null,
    Queued: job.queued_at && clock(job.queued_at),
    Waiting: job.state === "queued" && !job.attempt ? duration(job.now - job.queued_at) : null,
    Ran: job.state === "queued" ? null : ranFor(job, job.now),
    Ended: job.ended_at && clock(job.ended_at),
    "Exit code": job.exit_code,
    Key: job.key,
    Params: lines(Object.entries(job.params).map((pair) => pair.join("="))),
    Ports: lines(job.endpoints.map(({ port, address }) => `${port} at ${address ?? "no address yet"}`)),
    Outputs: lines(job.outputs.map((each) => `${each.name} (${size(each.size)}${each.rank ? `, rank ${each.rank}` : ""})`)),
    Result: job.result && el("code", job.result),
  }).filter(([, value]) => value !== null);
  return el("dl.panel.facts", known.map(([label, value]) => el("div", el("dt", label), el("dd", value))));
}

function waiting(job) {
  if (!isWaiting(job)) return null;
  const place = job.place && el("span.quiet", `Number ${number(job.place)} among ${job.owner}'s jobs of this shape`);
  const hopeful = job.obstacles.filter((each) => each.fit !== "never");
  const unable = job.obstacles.filter((each) => each.fit === "never");
  return panel("waits", "Why it waits", place,
    el("div.inset.reasons",
      !job.obstacles.length && el("p", why(job)),
      hopeful.map((each) => el("p", el("b", each.context), " ", why(each))),
      unable.length > 0 && el("p.quiet", { title: unable.map((each) => `${each.context}: ${each.message}`).join("\n") },
        `It cannot run in ${unable.map((each) => each.context).join(", ")}.`)),
    job.holders.length > 0 && holders(job.holders));
}

function holders(rows) {
  const jobs = ({ owner, jobs: first, more }) => [
    first.map(([id, name], place) => [place > 0 && ", ", el("a", { href: jobLink(id) }, name, " ", el("span.id", id.slice(0, 8)))]),
    more > 0 && [" and ", el("a", { href: jobsLink({ owner, state: "starting,running" }) }, `${number(more)} more`)],
  ];
  return table([
    ["Who holds the GPUs", (row) => row.owner, ".name"],
    ["GPUs", (row) => number(row.gpus), ".number"],
    ["Jobs", jobs, ".prose"],
  ], rows, (row) => row.owner, ".cards");
}

function attempts(job) {
  const few = (names) => names.slice(0, 8).join(", ") + (names.length > 8 ? ` and ${number(names.length - 8)} more` : "");
  return job.attempts.length > 0 && panel("attempts", "Attempts", null, table([
    ["#", (each) => each.attempt, ".number"],
    ["Outcome", (each) => stateBadge({ state: each.outcome ?? job.state }), ".bare"],
    ["Context", (each) => each.context, ".short"],
    ["GPUs", (each) => each.accelerators],
    ["Nodes", (each) => few([...new Set(each.nodes)]), ".short"],
    job.attempts.some((each) => each.domains.rack) && ["Racks", (each) => few(each.domains.rack ?? []), ".short"],
    ["Ran", (each) => ranFor(each, job.now), ".number"],
    ["Exit", (each) => each.exit_code, ".number"],
    ["Note", why, ".prose.bare"],
  ].filter(Boolean), job.attempts, (each) => each.attempt, ".cards"));
}

function timeline({ timeline: events, state }) {
  const step = (event, place) => {
    const word = event.type.replace(/^job\./, "");
    return el("li",
      el("time.quiet", clock(event.time)),
      badge(toneOf(word), word),
      el("span", why(event), word === "starting" && !event.message && `in ${event.context}`),
      el("small", place > 0 && `+${duration(event.time - events[place - 1].time)}`));
  };
  const none = state === "submitted" ? "Nothing has happened yet." : "Its events are no longer kept.";
  return panel("timeline", "Timeline", null, events.length ? el("ol.timeline", events.map(step)) : empty(none));
}
