// Plots, made of plain elements that are placed in percent, so that they fit any width.
import { el } from "./dom.js";
import { clock, empty, jobLink, number, sum } from "./parts.js";

const MAX_TICKS = 6;
const short = (value) => String(Number(value.toPrecision(4)));

/** A scale has `at`, which gives a value's place from 0 to 100, and `ticks`. */
function linear(low, high) {
  if (low === high) return { at: () => 50, ticks: [low] };
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = power * [1, 2, 5, 10].find((each) => (high - low) / (each * power) <= MAX_TICKS - 2);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  const ticks = Array.from({ length: last - first + 1 }, (_, place) => Number(((first + place) * step).toPrecision(12)));
  return { at: (value) => 100 * (value / step - first) / (last - first), ticks };
}

function scaleOf(values) {
  const numbers = values.map(Number);
  if (!numbers.every(Number.isFinite)) {
    const names = [...new Set(values)].sort();
    const every = Math.ceil(names.length / MAX_TICKS);
    return { at: (name) => 100 * (names.indexOf(name) + 0.5) / names.length, ticks: names.filter((_, at) => at % every === 0) };
  }
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  if (low <= 0 || high / low < 100) return linear(low, high);
  const powers = linear(Math.log10(low), Math.log10(high));
  const ticks = powers.ticks.filter(Number.isInteger).map((power) => Number(`1e${power}`));
  return { at: (value) => powers.at(Math.log10(value)), ticks, isLog: true };
}

function frame(across, up, label, ...content) {
  return el("div.chart", { role: "img", "aria-label": label },
    up.ticks.map((tick) => el("span.up", { style: `bottom: ${up.at(tick)}%` }, el("small", tick))),
    across.ticks.map((tick) => el("small.across", { style: `left: ${across.at(tick)}%` }, across.label?.(tick) ?? tick)),
    content);
}

export function scatter({ points, of }, xLabel, yLabel) {
  if (!points.length) return empty("No job has both of these yet.");
  const [across, up] = [1, 2].map((column) => scaleOf(points.map((point) => point[column])));
  const ordered = points.toSorted((a, b) => a[2] - b[2]);
  const describe = ([, x, y]) => `${short(y)} at ${xLabel}=${x}`;
  const end = (word, point) => [`${word} ${yLabel}: `, el("a", { href: jobLink(point[0]) }, describe(point)), ". "];
  const dot = (point) => el("a.point", {
    href: jobLink(point[0]), title: describe(point), tabindex: -1,
    style: `left: ${across.at(point[1])}%; bottom: ${up.at(point[2])}%`,
  });
  return [
    frame(across, up, `${yLabel} against ${xLabel}`, points.map(dot)),
    el("p.inset.quiet", end("Lowest", ordered[0]), end("Highest", ordered.at(-1)),
      [[across, xLabel], [up, yLabel]].map(([scale, label]) => scale.isLog && `The scale of ${label} is logarithmic. `),
      of > points.length && `The plot shows ${number(points.length)} of ${number(of)} jobs.`),
  ];
}

export function stackedBars({ start, step, series }) {
  if (!series.length) return empty("No GPU was used in this time.");
  const steps = series[0][1].map((_, place) => series.map(([, means]) => means[place]));
  const up = linear(0, Math.max(1, ...steps.map((means) => sum(means, Number))));
  const time = (place) => clock(start + place * step).slice(...(steps.length * step > 86400 ? [5, 10] : [11, 16]));
  const ticks = [1, 3, 5, 7].map((eighths) => Math.floor(eighths * steps.length / 8));
  const across = { at: (place) => 100 * place / steps.length, ticks, label: time };
  const column = (means, place) => el("div", {
    title: [clock(start + place * step), ...series.map(([name], at) => `${name}: ${number(means[at])}`)].join("\n"),
  }, means.map((mean, at) => el(`i.series-${at}`, { style: `height: ${up.at(mean)}%` })));
  return [
    frame(across, up, "The mean number of GPUs in use", el("div.bars", steps.map(column))),
    el("div.legend.inset", series.map(([name], at) => el("span", el(`i.series-${at}`), name))),
  ];
}
