// Which page the address names. Each page runs until its signal aborts.
import { groupPage } from "./group.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { overviewPage } from "./overview.js";

const main = document.querySelector("main");
const scrolled = new Map();
let leaving = new AbortController();
let followedLink = false;

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function route() {
  leaving.abort();
  leaving = new AbortController();
  const [, kind, name, view] = location.hash.match(/^#\/(jobs|groups)(?:\/([^?]+))?(?:\?(.*))?$/) ?? [];
  document.title = kind ? "Jobs · kube-broker" : "kube-broker";
  document.getElementById("to-overview").ariaCurrent = kind ? null : "page";
  document.getElementById("to-jobs").ariaCurrent = kind ? "page" : null;
  const given = [new URLSearchParams(view), leaving.signal];
  main.replaceChildren(...(!kind ? overviewPage(leaving.signal) : !name ? jobsPage(...given)
    : (kind === "jobs" ? jobPage : groupPage)(decoded(name), ...given)));
}

/** A page is short until its first answer has come. */
function scrollBackTo(position) {
  const growth = new ResizeObserver(() => {
    scrollTo(0, position);
    if (scrollY >= position) growth.disconnect();
  });
  growth.observe(main);
  AbortSignal.any([leaving.signal, AbortSignal.timeout(3000)]).addEventListener("abort", () => growth.disconnect());
}

history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => {
  scrolled.set(location.hash, scrollY);
  followedLink = Boolean(target.closest("a"));
}, { capture: true });
addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
  scrollBackTo(followedLink ? 0 : scrolled.get(location.hash) ?? 0);
  followedLink = false;
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
  }
});
route();
