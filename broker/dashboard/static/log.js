// One attempt's log, as it is written.
import { el, show } from "./dom.js";
import { api, sleep } from "./live.js";
import { options, panel } from "./parts.js";

const MAX_LINES = 5000;
const MAX_RANKS_TOGETHER = 8;
const COLOURS = /\x1b\[[0-9;]*[mK]/g;

export function logPanel(signal) {
  const [attempt, rank] = ["Attempt", "Rank"].map((label) => el("select", { "aria-label": label }));
  const status = el("p.inset", { role: "status" });
  const lines = el("pre.log", { tabindex: 0, "aria-label": "Lines of the log" });
  const element = panel("log", "Log", el("div.tools", attempt, rank), lines, status);
  let job = null;
  let reading = new AbortController();
  let current = null;
  let refusedIn = null;
  element.hidden = true;

  function say(text, tone = "quiet") {
    status.className = `inset ${tone}`;
    show(status, text);
  }

  /** Starts again when another log is wanted. A browser has few connections, so a hidden tab holds none. */
  function follow(latest) {
    job = latest;
    element.hidden = !job?.attempt;
    const query = element.hidden || document.hidden ? null : choices();
    const wanted = JSON.stringify(query);
    // One who may not read a live log may still read its saved tail.
    if (wanted === current && (refusedIn === null || refusedIn === job.state)) return;
    reading.abort();
    [reading, current, refusedIn] = [new AbortController(), wanted, null];
    if (query) read(query, AbortSignal.any([signal, reading.signal]));
  }

  function choices() {
    const earlier = job.attempts.slice(0, -1).map((each) => [each.attempt, `Attempt ${each.attempt}`]);
    show(attempt, options([["", "Latest attempt"], ...earlier]));
    const chosen = Number(attempt.value) || job.attempt;
    const size = job.ranks;
    const ranks = Array.from({ length: size }, (_, each) => [each, `Rank ${each}`]);
    show(rank, options(size > MAX_RANKS_TOGETHER ? ranks : [["", "All ranks"], ...ranks]));
    [attempt.hidden, rank.hidden] = [!earlier.length, size < 2];
    return { attempt: chosen, rank: rank.value };
  }

  function start() {
    lines.replaceChildren();
    say("No lines so far.");
  }

  async function read(query, stop) {
    start();
    while (!stop.aborted) {
      const last = await stream(query, stop).catch(() => null);
      if (stop.aborted) return;
      if (last?.end) return say(`The attempt has ended. ${lines.firstChild ? "These are its last lines." : "Its log is empty."}`);
      if (last?.refused) {
        refusedIn = job.state;
        return say([el("b", "The log is not shown. "), last.refused], "warning");
      }
      say(`${last?.error ?? "The log broke off."} Trying again.`, "warning");
      await sleep(2000);
    }
  }

  /** Returns the message that ends it. */
  async function stream(query, stop) {
    const response = await fetch(api(`jobs/${job.id}/log`, query), { signal: stop });
    let fresh = true;
    for await (const message of jsonLines(response)) {
      if (stop.aborted || !message.lines) return message;
      if (fresh) start();
      fresh = false;
      append(message.lines, job.ranks > 1 && query.rank === "");
      if (lines.firstChild) say("Following the last lines.");
      // A job that floods its log is held back here, and does not freeze the page.
      await sleep(0);
    }
  }

  function append(added, prefixed) {
    const atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 30;
    lines.append(...added.slice(-MAX_LINES).map(([from, text, notice]) =>
      el(notice ? "div.notice" : "div", prefixed && el("span.quiet", `[rank ${from}] `), lastState(text) || " ")));
    for (let extra = lines.childElementCount - MAX_LINES; extra > 0; extra--) lines.firstChild.remove();
    if (atEnd) lines.scrollTop = lines.scrollHeight;
  }

  element.addEventListener("change", () => follow(job));
  document.addEventListener("visibilitychange", () => follow(job), { signal });
  return { element, follow };
}

/** As a terminal would leave a progress bar, without its colours. */
const lastState = (text) => text.replace(COLOURS, "").split("\r").findLast(Boolean);

async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}
