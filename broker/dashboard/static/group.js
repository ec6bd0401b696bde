// One group: its progress, its steps, a plot, and a table of its jobs' params, results and outputs.
import { scatter } from "./charts.js";
import { el, show } from "./dom.js";
import { api, poller } from "./live.js";
import {
  STATES, counted, empty, fillSelect, groupLink, jobLink, jobsLink, number, panel, ranFor, remember, size, stateBadge, sum,
  table, toneOf,
} from "./parts.js";
import { note } from "./reasons.js";

const labelOf = (field) => field.replace(/^(params|result)\./, "");

export function groupPage(name, query, signal) {
  document.title = `${name} · kube-broker`;
  const [top, figure, rows, remark] = [el("div.stack"), el("div"), el("div"), el("span.quiet", { role: "status" })];
  const choice = (key, label) => el("select", { name: key, "aria-label": label });
  const [x, y, state] = [choice("x", "Param"), choice("y", "Result"), choice("state", "State")];
  const [previous, next] = ["Previous", "Next"].map((label) => el("button", { type: "button" }, label));
  const plot = panel("plot", "Plot", el("div.tools", y, "against", x), figure);
  const footing = el("div.footing.paging", remark, el("div.tools", previous, next));
  const jobs = panel("jobs", "Jobs", el("div.tools", state), rows, footing);
  const page = () => Number(query.get("page")) || 0;
  const poll = poller(signal);
  plot.hidden = jobs.hidden = true;

  function draw(group) {
    show(top, title(name, group), group.size > 0 && progress(name, group), steps(name, group));
    [plot.hidden, jobs.hidden] = [!group.plot, !group.size];
    if (group.plot) {
      fillSelect(x, group.params.map((field) => [field, labelOf(field)]), group.plot.x);
      fillSelect(y, group.numeric.map((field) => [field, labelOf(field)]), group.plot.y);
      show(figure, scatter(group.plot, labelOf(group.plot.x), labelOf(group.plot.y)));
    }
    fillSelect(state, [["", "All states"], ...STATES.slice(1).map((each) => [each, each])], query.get("state") ?? "");
    const hasOutputs = group.jobs.some((job) => job.outputs.length);
    show(rows, group.jobs.length ? jobRows(group, query.get("sort"), hasOutputs) : empty("No job matches."),
      hasOutputs && el("p.inset.quiet", "To fetch the outputs, run ", el("code", group.fetch)));
    const first = page() * group.page_size;
    show(remark, group.jobs.length > 0 && `${number(first + 1)} to ${number(first + group.jobs.length)} of ${number(group.matching)}.`,
      group.left_out > 0 && ` ${counted(group.left_out, "more column")} can be had from broker jobs --csv.`);
    previous.ariaDisabled = !page();
    next.ariaDisabled = first + group.page_size >= group.matching;
  }

  function load() {
    poll(api("group", [...query, ["name", name]]), draw, (error) => show(top, el("h1", name), el("p", error)));
  }

  function go(changes, push = false) {
    for (const [key, value] of Object.entries(changes)) value ? query.set(key, value) : query.delete(key);
    remember(groupLink(name, query), { push });
    load();
  }

  plot.addEventListener("change", () => go({ x: x.value, y: y.value }));
  state.addEventListener("change", () => go({ state: state.value, page: 0 }));
  rows.addEventListener("click", ({ target }) => {
    const field = target.closest("button")?.dataset.field;
    if (field) go({ sort: query.get("sort") === field ? `-${field}` : field, page: 0 });
  });
  for (const [button, step] of [[previous, -1], [next, 1]]) {
    button.addEventListener("click", () => button.ariaDisabled !== "true" && go({ page: page() + step }, true));
  }
  load();
  return [top, plot, jobs];
}

function title(name, { size: total, read, loading, owners }) {
  const waiting = el("a", { href: jobsLink({ group: name }) }, "Look among the jobs that no worker has taken yet.");
  return el("div.title",
    el("div.line", el("h1", name), total > 0 && el("span.quiet", `${counted(total, "job")} of ${owners.join(", ")}`)),
    !total && el("p", "This group has no jobs. ", waiting),
    read < total && el("p.warning", { role: "status" },
      `${loading ? "Still reading. So far, this" : "This"} page covers the first ${number(read)} jobs.`));
}

function bar(states) {
  const order = ["succeeded", "failed", "rejected", "cancelled", "running", "starting", "queued"];
  return el("div.progress", order.filter((each) => states[each])
    .map((each) => el(`i.${toneOf(each)}`, { style: `flex: ${states[each]}`, title: `${number(states[each])} ${each}` })));
}

function counts(states, link) {
  return el("div.line", STATES.filter((each) => states[each])
    .map((state) => el(`a.badge.${toneOf(state)}`, { href: link(state) }, `${number(states[state])} ${state}`)));
}

function progress(name, { states, read }) {
  const ended = sum(STATES.slice(4), (each) => states[each] ?? 0);
  return panel("progress", "Progress", el("span.quiet", `${number(ended)} of ${number(read)} have ended`),
    el("div.inset.stack", bar(states), counts(states, (state) => groupLink(name, { state }))));
}

function steps(group, { steps: all }) {
  return all.length > 0 && panel("steps", "Steps", null, table([
    ["Step", (step) => el("a", { href: jobsLink({ group, text: step.name }) }, step.name || "unnamed"), ".name"],
    ["After", (step) => step.after.join(", "), ".short"],
    ["Jobs", (step) => counts(step.states, (state) => jobsLink({ group, text: step.name, state })), ".prose.bare"],
  ], all, (step) => `=${step.name}`, ".cards"));
}

function jobRows({ jobs, params, results, owners, now }, sort, hasOutputs) {
  const column = (field, classes) => {
    const arrow = { [field]: " ▲", [`-${field}`]: " ▼" }[sort] ?? "";
    const about = { type: "button", "data-field": field, "data-label": labelOf(field), "aria-pressed": String(Boolean(arrow)) };
    return [el("button.sort", about, labelOf(field), arrow), (job) => job.cells[field], classes];
  };
  const outputs = (job) => job.outputs.filter((each) => !each.rank).map((each) => `${each.name} (${size(each.size)})`).join(", ");
  return table([
    ["Job", (job) => [el("a", { href: jobLink(job.id) }, job.name ?? "unnamed"), el("span.id", " ", job.id.slice(0, 8))], ".name"],
    ["State", stateBadge, ".bare"],
    owners.length > 1 && ["Owner", (job) => job.owner, ".short"],
    ...params.map((field) => column(field, ".value")),
    ...results.map((field) => column(field, ".value.result")),
    ["GPUs", (job) => job.gpus],
    ["Ran", (job) => job.state !== "queued" && ranFor(job, now), ".number"],
    hasOutputs && ["Outputs", outputs, ".short"],
    jobs.some(note) && ["Note", note, ".note.bare"],
  ].filter(Boolean), jobs, (job) => `${sort} ${job.id}`, ".cards");
}
