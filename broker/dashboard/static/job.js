// One job: its facts, why it waits, its log, attempts, timeline and spec.
import { el, show } from "./dom.js";
import { api, poll } from "./live.js";
import { logPanel } from "./log.js";
import {
  badge, clock, duration, empty, jobsLink, number, panel, ranFor, stateBadge, table, toneOf, why,
} from "./parts.js";

const FITS = { now: "good", later: "waiting", unknown: "plain", never: "bad" };

export function jobPage(id, signal) {
  const [top, bottom, log] = [el("div.stack"), el("div.stack"), logPanel(signal)];
  poll(api(`jobs/${id}`), signal, (job) => {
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

function title(job) {
  return el("div.title",
    el("div.line", el("h1", job.name ?? "unnamed"), stateBadge(job), el("span.id", job.id)),
    job.stale && el("p", "Its context is not ready, so this is the last that was heard of it."),
    job.state !== "queued" && (job.reason || job.message) && el("p", why(job)));
}

function facts(job) {
  const filter = (name) => job[name] && el("a", { href: jobsLink({ [name]: job[name] }) }, job[name]);
  const lines = (texts) => texts.length ? texts.map((text) => el("div", text)) : null;
  const known = Object.entries({
    Owner: filter("owner"),
    Group: filter("group"),
    Context: filter("context"),
    Priority: job.priority || null,
    Queued: job.queued_at && clock(job.queued_at),
    Waiting: job.state === "queued" && !job.attempt ? duration(job.now - job.queued_at) : null,
    Ran: job.state === "queued" ? null : ranFor(job, job.now),
    Ended: job.ended_at && clock(job.ended_at),
    "Exit code": job.exit_code,
    Key: job.key,
    Params: lines(Object.entries(job.params).map((pair) => pair.join("="))),
    Ports: lines(job.endpoints.map(({ port, address }) => `${port} at ${address ?? "no address yet"}`)),
    Result: job.result && el("code", job.result),
  }).filter(([, value]) => value !== null);
  return el("dl.panel.facts", known.map(([label, value]) => el("div", el("dt", label), el("dd", value))));
}

function waiting(job) {
  if (job.state !== "queued" && job.state !== "submitted") return null;
  const place = job.place && el("span.quiet", `Number ${number(job.place)} among ${job.owner}'s jobs of this shape`);
  const obstacles = table([
    ["Context", (each) => each.context, ".short"],
    ["Fits", (each) => badge(FITS[each.fit] ?? "plain", each.fit)],
    ["Why", why, ".prose"],
  ], job.obstacles, (each) => each.context);
  const plain = el("p.inset", job.state === "submitted" ? "No worker has taken it yet." : why(job));
  return panel("waits", "Why it waits", place, job.obstacles.length ? obstacles : plain);
}

function attempts(job) {
  return job.attempts.length > 0 && panel("attempts", "Attempts", null, table([
    ["#", (each) => each.attempt, ".number"],
    ["Outcome", (each) => stateBadge({ state: each.outcome ?? job.state })],
    ["Context", (each) => each.context, ".short"],
    ["GPUs", (each) => each.accelerators, ".wide"],
    ["Nodes", (each) => el("span", { title: each.nodes.join(", ") }, each.nodes.join(", ")), ".name"],
    ["Ran", (each) => ranFor(each, job.now), ".number"],
    ["Exit", (each) => each.exit_code, ".number.wide"],
    ["Note", why, ".prose.wide"],
  ], job.attempts, (each) => each.attempt));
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
