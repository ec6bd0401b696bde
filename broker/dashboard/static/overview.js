// The first page: totals, contexts, owners' queues, teams, use over time, the map and the newest jobs.
import { stackedBars } from "./charts.js";
import { el, show } from "./dom.js";
import { gpuMap } from "./gpu-map.js";
import { jobRows } from "./jobs.js";
import { api, poll, poller } from "./live.js";
import { badge, counted, duration, empty, jobLink, jobsLink, number, options, panel, sum, table } from "./parts.js";
import { inBrief } from "./reasons.js";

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
    el("div.halves", teamsPanel(signal), usagePanel(signal)),
    gpuMap(signal),
    panel("jobs", "Newest jobs", el("a", { href: "#/jobs" }, "All jobs"), jobs),
  ];
}

function teamsPanel(signal) {
  const rows = el("div.capped");
  const element = panel("teams", "Teams", null, rows);
  const count = (label, key) => [label, (row) => row[key] ? number(row[key]) : el("span.quiet", "0"), ".number"];
  element.hidden = true;
  poll(api("teams"), signal, ({ teams }) => {
    element.hidden = !teams.length;
    show(rows, table([
      ["Team", (row) => row.team ?? el("span.quiet", "No team"), ".name"],
      ["GPU", (row) => row.model, ".short"],
      count("Guaranteed", "guaranteed"), count("Used", "used"), count("Borrowed", "borrowed"), count("Waiting", "waiting"),
    ], teams, (row) => `${row.team} ${row.model}`, ".cards"));
  });
  return element;
}

function usagePanel(signal) {
  const [chart, over] = [el("div"), el("select", { "aria-label": "Time" },
    options(["hour", "day", "week", "month"].map((each) => [each, `The last ${each}`])))];
  const pollUsage = poller(signal);

  function load() {
    sessionStorage.over = over.value;
    pollUsage(api("usage", { over: over.value }), (seen) => show(chart, stackedBars(seen)));
  }

  over.value = sessionStorage.over ?? "day";
  over.addEventListener("change", load);
  load();
  return panel("usage", "Mean GPUs in use", over, chart);
}

function totalsOf({ contexts, owners, submitted }) {
  const stock = (wanted) => contexts.filter(wanted).flatMap((context) => context.gpus);
  const total = (rows) => sum(rows, (each) => each.total);
  const [serving, drained] = [stock((each) => !each.drained), total(stock((each) => each.drained))];
  const known = serving.filter((each) => each.free !== null);
  const unknown = total(serving) - total(known);
  const jobs = (state) => state === "submitted" ? submitted : sum(owners, (owner) => owner.jobs[state]);
  const tile = (label, value, note, href) =>
    el(href ? "a.total" : "div.total", { href }, el("span", label), el("strong", value), el("small", note));
  const ofStates = (label, main, other, state) => tile(label, number(jobs(main)),
    other && jobs(other) > 0 && `and ${number(jobs(other))} ${other}`, jobsLink({ state: state ?? main }));
  return [
    tile("Free GPUs", unknown && !known.length ? "?" : number(sum(known, (each) => each.free)), [
      `of ${number(total(serving) + drained)}`, unknown > 0 && `, ${number(unknown)} unknown`,
      drained > 0 && `, ${number(drained)} out of service`,
    ]),
    ofStates("Running", "running", "starting", "starting,running"),
    ofStates("Queued", "queued", "submitted", "submitted,queued"),
    ofStates("Succeeded", "succeeded"),
    ofStates("Failed", "failed", "rejected", "failed,rejected"),
    ofStates("Cancelled", "cancelled"),
  ];
}

function contextRow(context) {
  const active = jobsLink({ context: context.name, state: "starting,running" });
  const meter = ({ total, free }) => context.drained ? el("span.meter.out") : free === null ? el("span.meter.unknown")
    : el("span.meter", el("i", { style: `width: ${total ? 100 * (total - free) / total : 0}%` }));
  const stock = ({ total, free }) => context.drained ? `${number(total)} out of service`
    : `${free === null ? "?" : number(free)} of ${number(total)} free`;
  return el("div.context", { "data-key": context.name },
    el("div.line",
      el("h3", context.name),
      !context.ready && badge("bad", "not ready"),
      context.drained ? badge("waiting", "drained") : context.ready && badge("good", "ready"),
      el("a.end", { href: active }, counted(context.active_jobs, "active job"))),
    context.message && el("p.quiet", context.message),
    context.gpus.map((each) => el("div.stock", el("span", each.model), meter(each), el("span.quiet", stock(each)))));
}

function ownerRows({ owners, now }) {
  const active = (owner) => owner.jobs.running + owner.jobs.starting;
  const count = (owner, state, value = owner.jobs[state]) =>
    value ? el("a", { href: jobsLink({ owner: owner.name, state }) }, number(value)) : el("span.quiet", "0");
  const oldest = ({ oldest: job }) => job && [
    el("a", { href: jobLink(job.id) }, duration(now - job.queued_at)),
    job.reason && el("span.quiet", { title: job.message }, " ", inBrief(job.reason)),
  ];
  return table([
    ["Owner", (owner) => el("a", { href: jobsLink({ owner: owner.name }) }, owner.name), ".name"],
    ["GPUs", (owner) => number(owner.gpus), ".number"],
    ["Active", (owner) => count(owner, "starting,running", active(owner)), ".number"],
    ["Queued", (owner) => count(owner, "queued"), ".number"],
    ["Succeeded", (owner) => count(owner, "succeeded"), ".number"],
    ["Failed", (owner) => count(owner, "failed"), ".number"],
    ["Oldest queued", oldest, ".short"],
  ], owners.toSorted((a, b) => b.jobs.queued - a.jobs.queued || active(b) - active(a)), (owner) => owner.name, ".cards");
}
