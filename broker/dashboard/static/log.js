// One attempt's log, as it is written.
import { el, show } from "./dom.js";
import { api, sleep } from "./live.js";
import { fillSelect, jobLink, panel, remember } from "./parts.js";

const MAX_LINES = 5000;
const MAX_RANKS_TOGETHER = 8;

/** The attempt and the rank are in `view`, which is part of the address. */
export function logPanel(id, view, signal) {
  const [attempt, rank] = ["Attempt", "Rank"].map((label) => el("select", { name: label.toLowerCase(), "aria-label": label }));
  const status = el("p.inset", { role: "status" });
  const lines = el("pre.log", { tabindex: 0, "aria-label": "Lines of the log" });
  const element = panel("log", "Log", el("div.tools", attempt, rank), lines, status);
  let job = null;
  let log = null;
  element.hidden = true;

  function say(text, tone = "quiet") {
    status.className = `inset ${tone}`;
    show(status, text);
  }

  /** A browser has few connections, so a hidden tab holds none. It keeps its lines, and goes on later. */
  function follow(latest) {
    job = latest;
    element.hidden = !job?.attempt;
    const query = element.hidden ? null : choices();
    const key = JSON.stringify(query);
    // One who may not read a live log may still read its saved tail.
    if (key !== log?.key || (log.refusedIn && log.refusedIn !== job.state)) {
      log?.reading?.abort();
      log = { key, query, ended: !query, latest: new Map(), bars: new Map() };
      lines.replaceChildren();
      say("No lines so far.");
    }
    if (document.hidden) {
      log.reading?.abort();
      log.reading = null;
    } else if (!log.reading && !log.ended) {
      log.reading = new AbortController();
      read(log, AbortSignal.any([signal, log.reading.signal]));
    }
  }

  function choices() {
    const earlier = job.attempts.slice(0, -1).map((each) => [String(each.attempt), `Attempt ${each.attempt}`]);
    const chosen = Number(offer(attempt, [["", "Latest attempt"], ...earlier], "")) || job.attempt;
    const failed = job.failed_ranks[chosen];
    const ranks = Array.from({ length: job.ranks }, (_, each) => [String(each), `Rank ${each}${each === failed ? " (failed)" : ""}`]);
    const offered = job.ranks > MAX_RANKS_TOGETHER ? ranks : [["all", "All ranks"], ...ranks];
    const one = offer(rank, offered, job.ranks > 1 ? String(failed ?? offered[0][0]) : "all");
    [attempt.hidden, rank.hidden] = [!earlier.length, job.ranks < 2];
    return { attempt: chosen, rank: one === "all" ? "" : one };
  }

  function offer(select, pairs, otherwise) {
    const value = pairs.some(([each]) => each === view.get(select.name)) ? view.get(select.name) : otherwise;
    fillSelect(select, pairs, value);
    return value;
  }

  async function read(own, stop) {
    while (!stop.aborted) {
      const last = await stream(own, stop).catch(() => null);
      if (stop.aborted) return;
      own.ended = Boolean(last?.end || last?.refused);
      if (last?.end) return say(`The attempt has ended. ${lines.firstChild ? "These are its last lines." : "Its log is empty."}`);
      if (last?.refused) {
        own.refusedIn = job.state;
        return say([el("b", "The log is not shown. "), last.refused], "warning");
      }
      say(`${last?.error ?? "The log broke off."} Trying again.`, "warning");
      await sleep(2000);
    }
  }

  /** Returns the message that ends it. */
  async function stream(own, stop) {
    const response = await fetch(api(`jobs/${job.id}/log`, own.query), { signal: stop });
    const shown = new Map(own.latest);
    const unjoined = new Set(shown.keys());
    const unseen = (line) => {
      const [from, , , time] = line;
      if (!shown.has(from)) return [line];
      if (time === null) return [];
      const gap = unjoined.delete(from) && time > shown.get(from);
      return time <= shown.get(from) ? [] : gap ? [[from, "Some lines are left out here.", true, null], line] : [line];
    };
    for await (const message of jsonLines(response)) {
      if (stop.aborted || !message.lines) return message;
      append(own, message.lines.flatMap(unseen));
      if (lines.firstChild) say("Following the last lines.");
      // A job that floods its log is held back here, and does not freeze the page.
      await sleep(0);
    }
  }

  function append({ query, latest, bars }, added) {
    const atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 30;
    const prefixed = job.ranks > 1 && query.rank === "";
    for (const [from, text, notice, time, isBar] of added.slice(-MAX_LINES)) {
      const line = el(notice ? "div.notice" : "div", prefixed && el("span.quiet", `[rank ${from}] `), text || " ");
      bars.get(from)?.remove();
      bars.set(from, isBar ? line : null);
      if (time !== null && !isBar) latest.set(from, time);
      lines.append(line);
    }
    for (let extra = lines.childElementCount - MAX_LINES; extra > 0; extra--) lines.firstChild.remove();
    if (atEnd) lines.scrollTop = lines.scrollHeight;
  }

  element.addEventListener("change", ({ target }) => {
    target.value ? view.set(target.name, target.value) : view.delete(target.name);
    remember(`${jobLink(id)}?${view}`);
    follow(job);
  });
  document.addEventListener("visibilitychange", () => follow(job), { signal });
  return { element, follow };
}

async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}
