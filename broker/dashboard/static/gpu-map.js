// GPUs by node. A few nodes are tiles with a mark for each GPU, and many are a square each.
import { el, show } from "./dom.js";
import { api, poll } from "./live.js";
import { counted, empty, jobLink, number, options, panel, sum } from "./parts.js";

const MAX_TILES = 96;
const MAX_MARKS = 16;
const HINT = "Point at a node and click to keep it, or tab to a group and use the arrow keys.";
const KINDS = { "": () => true, free: (node) => node.free > 0, out: (node) => node.state };
const LEGEND = { free: "free", part: "partly taken", taken: "taken", out: "out of service", unknown: "unknown" };

export function gpuMap(signal) {
  const search = el("input", { type: "search", placeholder: "Node, GPU, rack or owner", "aria-label": "Find nodes" });
  const kind = el("select", { "aria-label": "Which nodes" },
    options([["", "All nodes"], ["free", "With free GPUs"], ["out", "Out of service"]]));
  const [body, readout, legend] = [el("div.pools"), el("span.readout", HINT), el("span.legend")];
  let pools = [];
  let shown = new Map();
  let chosen = null;
  let kept = false;

  function draw() {
    const text = search.value.trim().toLowerCase();
    const wanted = (node) => KINDS[kind.value](node) && node.words.includes(text);
    const groups = pools.map((pool) => ({ ...pool, nodes: pool.nodes.filter(wanted) })).filter((p) => p.nodes.length);
    shown = new Map(groups.flatMap((pool) => pool.nodes).map((node) => [node.id, node]));
    const dense = shown.size > MAX_TILES;
    show(body, groups.length ? groups.map((pool) => group(pool, dense, chosen))
      : empty(pools.length ? "No node matches." : "No context has reported any GPU."));
    show(legend, Object.entries(LEGEND).filter(([look]) => dense || look !== "part")
      .map(([look, label]) => el("span", el(`i.${look}`), label)));
    show(readout, shown.has(chosen) ? describe(shown.get(chosen)) : HINT);
  }

  function choose(element) {
    if (!element) return;
    body.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    body.querySelector("[aria-activedescendant]")?.removeAttribute("aria-activedescendant");
    chosen = element.id;
    element.setAttribute("aria-selected", "true");
    element.parentNode.setAttribute("aria-activedescendant", chosen);
    show(readout, describe(shown.get(chosen)));
  }

  const current = (list) => list.querySelector("[aria-selected]") ?? list.firstChild;
  body.addEventListener("pointermove", (event) => kept || choose(event.target.closest("[role=option]")));
  body.addEventListener("click", (event) => {
    // So that the pointer can cross other nodes on its way to this one's links.
    kept = Boolean(event.target.closest("[role=option]"));
    choose(event.target.closest("[role=option]"));
  });
  body.addEventListener("focusin", ({ target }) => target.matches(".nodes") && choose(current(target)));
  body.addEventListener("keydown", (event) => {
    const next = event.target.matches(".nodes") && neighbour(current(event.target), event.key);
    if (!next) return;
    event.preventDefault();
    choose(next);
    next.scrollIntoView({ block: "nearest" });
  });
  search.addEventListener("input", draw);
  kind.addEventListener("change", draw);
  poll(api("nodes"), signal, (seen) => {
    pools = seen.pools.map((pool) => ({ ...pool, nodes: pool.nodes.map((row) => nodeOf(pool, row)) }));
    draw();
  });
  return panel("map", "GPUs by node", el("div.tools", search, kind), body, el("div.footing", readout, legend));
}

function nodeOf({ context, model }, [name, total, free, state, cpus, freeCpus, memory, freeMemory, domains, holders]) {
  const label = `${context} ${model} ${name}`;
  const levels = Object.entries(domains).map((pair) => pair.join(" "));
  const toRack = levels.slice(0, Object.keys(domains).indexOf("rack") + 1 || undefined);
  const owners = [...new Set(holders.map(([owner]) => owner))];
  return {
    id: label.replace(/\s/g, "/"), words: [label, ...levels, ...owners].join(" ").toLowerCase(),
    place: levels.join(", "), rack: toRack.join(", "), rackName: toRack.at(-1),
    name, model, total, free, state, cpus, freeCpus, memory, freeMemory, holders, owners,
  };
}

function group({ context, model, nodes }, dense, chosen) {
  const free = nodes.some((node) => node.free === null) ? "?" : number(sum(nodes, (node) => node.free));
  const total = sum(nodes, (node) => node.total);
  const title = `${context} · ${model}`;
  const racks = [...Map.groupBy(nodes, (node) => node.rack)].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const rack = ([place, inside]) => el("div.rack", { "data-key": place, style: `--nodes: ${inside.length}` },
    place && el("small", { title: place }, inside[0].rackName), list(`${title} ${place}`, inside, dense, chosen));
  return el("div.pool", { "data-key": title },
    el("div", el("h3", title),
      el("small", `${counted(nodes.length, "node")}, `, el("span", `${free} of ${number(total)} free`))),
    racks[0][0] || racks[1] ? el("div.racks", racks.map(rack)) : list(title, nodes, dense, chosen));
}

function list(label, nodes, dense, chosen) {
  const about = {
    role: "listbox", tabindex: 0, "aria-label": label,
    "aria-activedescendant": nodes.some((node) => node.id === chosen) && chosen,
  };
  const item = (node) => el(`div.node.${lookOf(node)}`, {
    id: node.id, role: "option", "aria-selected": node.id === chosen && "true",
    "aria-label": `${node.name}, ${node.state || `${node.free ?? "?"} of ${node.total} free`}`,
  }, !dense && [el("span", el("bdi", node.name)), marks(node), el("small.owners", node.owners.join(", "))]);
  return el(dense ? "div.nodes.dense" : "div.nodes", about, nodes.map(item));
}

function lookOf({ state, free, total }) {
  return state ? "out" : free === null ? "unknown" : free === 0 ? "taken" : free < total ? "part" : "free";
}

function marks(node) {
  if (node.total > MAX_MARKS) return el("small", `${node.free ?? "?"} of ${node.total} free`);
  const look = (place) => lookOf(node) !== "part" ? lookOf(node) : place < node.total - node.free ? "taken" : "free";
  return el("span.marks", Array.from({ length: node.total }, (_, place) => el(`i.${look(place)}`)));
}

function describe(node) {
  const part = (free, total, unit = 1) => `${free === null ? "?" : number(free / unit)} of ${number(total / unit)}`;
  const holder = ([owner, id, gpus], place) =>
    [place ? ", " : " Held by ", `${owner} (`, el("a", { href: jobLink(id) }, id.slice(0, 8)), `, ${counted(gpus, "GPU")})`];
  return [
    el("b", node.name), node.place && ` in ${node.place}`, node.state && ` is ${node.state}`,
    `. Free: ${part(node.free, node.total)} ${node.model}, `,
    `${part(node.freeCpus, node.cpus)} CPUs, ${part(node.freeMemory, node.memory, 1e9)} GB.`,
    node.holders.slice(0, MAX_MARKS).map(holder),
  ];
}

function neighbour(element, key) {
  const all = [...element.parentNode.children];
  const across = getComputedStyle(element.parentNode).gridTemplateColumns.split(" ").length;
  const at = all.indexOf(element);
  const places = {
    ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - across, ArrowDown: at + across, Home: 0, End: all.length - 1,
  };
  return key in places && (all[places[key]] ?? element);
}
