// Asking the server again and again, and saying when it or Redis is away.
import { el, show } from "./dom.js";
import { clock } from "./parts.js";

const PAUSE = 2000;
const PATIENCE = 20000;
const troubles = new Map();
let lastHeard = null;

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** Not relative to the page's URL, as `fetch` refuses one that holds a password. */
export function api(path, query = {}) {
  return new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
}

/** Calls `draw` with each answer, or `refuse` with the reason for none, until `signal` aborts. */
export async function poll(url, signal, draw, refuse = null) {
  signal.addEventListener("abort", () => troubles.delete(url));
  while (!signal.aborted) {
    const began = performance.now();
    let { trouble, body } = await ask(url, signal);
    if (signal.aborted) return;
    if (body?.error && !refuse) trouble = ["Redis cannot be read", body.error];
    report(url, trouble, body);
    if (!trouble) body.error ? refuse(body.error) : draw(body);
    if (body?.loading) continue;
    // What is costly is asked for less often.
    await sleep(trouble ? PAUSE : Math.min(Math.max(PAUSE, 10 * (performance.now() - began)), 15000));
    while (document.hidden && !signal.aborted) await sleep(250);
  }
}

/** A `poll` whose address can change: each call ends the one before it. */
export function poller(signal) {
  let asking = null;
  return (url, draw, refuse) => {
    asking?.abort();
    asking = new AbortController();
    poll(url, AbortSignal.any([signal, asking.signal]), draw, refuse);
  };
}

async function ask(url, signal) {
  try {
    const response = await fetch(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]) });
    if (response.status === 401) return { trouble: ["Signed out", "Reload the page to sign in again."] };
    if (!response.headers.get("Content-Type")?.includes("json")) {
      return { trouble: ["The dashboard failed", `It answered with status ${response.status}.`] };
    }
    const body = await response.json();
    return response.status === 503 ? { trouble: ["Redis is unreachable", body.error] } : { body };
  } catch {
    return { trouble: ["The dashboard is unreachable", "Is `broker dashboard` still running?"] };
  }
}

function report(url, trouble, body) {
  if (trouble) troubles.set(url, trouble);
  else troubles.delete(url);
  if (body?.now) {
    lastHeard = body.now;
    show(document.getElementById("prefix"), body.prefix !== "broker" && `Prefix: ${body.prefix}`);
  }
  const [worst] = troubles.values();
  const [outage, pulse] = ["outage", "pulse"].map((id) => document.getElementById(id));
  outage.hidden = !worst;
  show(outage, worst && [
    el("b", `${worst[0]}. `), "Trying again. ", lastHeard && `What is shown is from ${clock(lastHeard)}.`,
    el("div", worst[1]),
  ]);
  pulse.className = `badge ${worst ? "bad" : "good"}`;
  show(pulse, worst ? "Offline" : "Live");
}
