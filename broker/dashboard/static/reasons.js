// Reasons in plain words. The code itself stays in the title, for those who look it up.
import { el } from "./dom.js";

const WAITS = {
  InLine: "Waiting its turn",
  Backoff: "Pausing before the next attempt",
  DependencyPending: "Waiting for other jobs",
  Held: "On hold",
  MaxParallelReached: "Waiting for a slot in its group",
  GpusBusy: "Waiting for GPUs",
  CpusBusy: "Waiting for CPUs",
  MemoryBusy: "Waiting for memory",
  StorageBusy: "Waiting for disk space",
  PodLimitReached: "Waiting for a node with fewer pods",
  ResourcesBusy: "Waiting for devices",
  DomainsBusy: "Waiting for nodes that are close together",
  GpusWithdrawn: "Waiting for GPUs that are out of service",
  NodesUnavailable: "Waiting for nodes that are out of service",
  NodesAbsent: "Waiting for nodes to come back",
  NoNodes: "Waiting for the cluster's first node",
  Provisioning: "Waiting for a new node",
  TooManyPending: "Waiting behind jobs that need new nodes",
  CapacityUnknown: "Waiting for Kubernetes to find room",
  GpuLimitReached: "At its limit of GPUs",
  OwnerRemoved: "Its owner has been removed",
  Reserved: "Waiting behind a job that has waited longer",
  GuaranteedToOthers: "Waiting for its team's own GPUs",
  Reclaiming: "Waiting to take GPUs back",
  SecretMissing: "Waiting for a secret",
  QuotaExceeded: "Waiting for the namespace's quota",
  Drained: "The context is drained",
  WorkerDown: "Waiting for a worker",
  ContextNotReady: "The cluster cannot be reached",
  UnknownContext: "The context is not known",
  RedisFull: "Redis is full",
  NeverFits: "No node can run it",
};
// The messages of these do not say what happened.
const EVENTS = { Evicted: "Evicted", Preempted: "Preempted by Kubernetes", Unschedulable: "No node has taken its pod" };
// And the messages of these say it all, or start with somebody's name.
const WHOLE = new Set(["InLine", "Backoff", "NodesUnavailable", "Drained", "RedisFull"]);
const NAME_FIRST = new Set(["Held", "OwnerRemoved"]);

const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const spaced = (code) => capital(code.replace(/(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, " ").toLowerCase());
export const inBrief = (reason) => WAITS[reason] ?? EVENTS[reason] ?? spaced(reason);

/** A reason and its message, as one sentence. */
export function why({ reason, message }) {
  if (!reason && !message) return null;
  const lead = !WHOLE.has(reason) && (WAITS[reason] ?? EVENTS[reason]);
  const text = !message ? inBrief(reason) : NAME_FIRST.has(reason) ? message
    : lead ? `${lead}: ${message}` : capital(message);
  return el("span", { title: reason }, /[.!?]$/.test(text) ? text : `${text}.`);
}

/** For a list, where a waiting job's message would name every context. */
export function note(job) {
  return job.state === "queued" && job.reason ? el("span", { title: job.message }, inBrief(job.reason)) : why(job);
}
