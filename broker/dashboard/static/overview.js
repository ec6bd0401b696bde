// The first page: totals, contexts, owners' queues, the map and the newest jobs.
import { el, show } from "./dom.js";
import { gpuMap } from "./gpu-map.js";
import { jobRows } from "./jobs.js";
import { api, poll } from "./live.js";
import { badge, counted, duration, empty, jobLink, jobsLink, number, panel, sum, table } from "./parts.js";

const NEWEST = 10;

export function overviewPage(signal) {
  const [totals, contexts, owners, jobs] = [el("div.totals"), el("div"), el("div.capped"), el("div")];
  poll(api("overview"), signal, (seen) => {
    show(totals, totalsOf(seen));
    show(contexts, seen.contexts.length ? seen.contexts.map(contextRow)
      : empty("No context is registered. Start `broker worker`."));
    show(owners, seen.owners.length ? ownerRows(seen) : empty("No worker has taken a job yet."));
  });
  poll(api("jobs"), signal, (seen) =>
    show(jobs, seen.jobs.length ? jobRows(seen.jobs.slice(0, NEWEST), seen.now) : empty("No jobs yet.")));
  return [
    el("h1.unseen", "Overview"),
    totals,
    el("div.pair", panel("contexts", "Contexts", null, contexts), panel("owners", "Queues by owner", null, owners)),
    gpuMap(signal),
    panel("jobs", "Newest jobs", el("a", { href: "#/jobs" }, "All jobs"), jobs),
  ];
}

function totalsOf({ contexts, owners, submitted }) {
  const stock = contexts.flatMap((context) => context.gpus);
  const known = stock.filter((each) => each.free !== null);
  const unknown = sum(stock, (each) => each.total) - sum(known, (each) => each.total);
  const jobs = (state) => sum(owners, (owner) => owner.jobs[state]);
  const tile = (label, value, note, href) =>
    el(href ? "a.total" : "div.total", { href }, el("span", label), el("strong", value), el("small", note));
  const ofState = (label, state, more, word) =>
    tile(label, number(jobs(state)), more > 0 && `and ${number(more)} ${word}`, jobsLink({ state }));
  return [
    tile("Free GPUs", unknown && !known.length ? "?" : number(sum(known, (each) => each.free)),
      `of ${number(sum(stock, (each) => each.total))}${unknown ? `, ${number(unknown)} unknown` : ""}`),
    ofState("Running", "running", jobs("starting"), "starting"),
    ofState("Queued", "queued", submitted, "submitted"),
    ofState("Succeeded", "succeeded", jobs("cancelled"), "cancelled"),
    ofState("Failed", "failed", jobs("rejected"), "rejected"),
  ];
}

function contextRow(context) {
  const active = jobsLink({ context: context.name, state: "starting,running" });
  return el("div.context", { "data-key": context.name },
    el("div.line",
      el("h3", context.name),
      context.ready ? badge("good", "ready") : badge("bad", "not ready"),
      context.drained && badge("waiting", "drained"),
      el("a.end", { href: active }, counted(context.active_jobs, "active job"))),
    context.message && el("p.quiet", context.message),
    context.gpus.map(({ model, total, free }) => el("div.stock",
      el("span", model),
      el(free === null ? "span.meter.unknown" : "span.meter",
        free !== null && el("i", { style: `width: ${total ? 100 * (total - free) / total : 0}%` })),
      el("span.quiet", `${free === null ? "?" : number(free)} of ${number(total)} free`))));
}

function ownerRows({ owners, now }) {
  const active = (owner) => owner.jobs.running + owner.jobs.starting;
  const count = (owner, state, value = owner.jobs[state]) =>
    value ? el("a", { href: jobsLink({ owner: owner.name, state }) }, number(value)) : el("span.quiet", "0");
  const oldest = ({ oldest: job }) => job && [
    el("a", { href: jobLink(job.id) }, duration(now - job.queued_at)),
    el("span.quiet", { title: job.message }, " ", job.reason),
  ];
  return table([
    ["Owner", (owner) => el("a", { href: jobsLink({ owner: owner.name }) }, owner.name), ".name"],
    ["GPUs", (owner) => number(owner.gpus), ".number"],
    ["Active", (owner) => count(owner, "starting,running", active(owner)), ".number"],
    ["Queued", (owner) => count(owner, "queued"), ".number"],
    ["Succeeded", (owner) => count(owner, "succeeded"), ".number.wide"],
    ["Failed", (owner) => count(owner, "failed"), ".number.wide"],
    ["Oldest queued", oldest],
  ], owners.toSorted((a, b) => b.jobs.queued - a.jobs.queued || active(b) - active(a)), (owner) => owner.name);
}
