// Which page the address names. Each page runs until its signal aborts.
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { overviewPage } from "./overview.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function route() {
  leaving.abort();
  leaving = new AbortController();
  const [, jobs, id, query] = location.hash.match(/^#\/(jobs)(?:\/(\w+))?(?:\?(.*))?$/) ?? [];
  document.title = jobs ? "Jobs · kube-broker" : "kube-broker";
  document.getElementById("to-overview").ariaCurrent = jobs ? null : "page";
  document.getElementById("to-jobs").ariaCurrent = jobs ? "page" : null;
  const { signal } = leaving;
  main.replaceChildren(
    ...(id ? jobPage(id, signal) : jobs ? jobsPage(new URLSearchParams(query), signal) : overviewPage(signal)));
}

addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
  }
});
route();
