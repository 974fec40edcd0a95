// A pipeline's card: its state, and its throughput, lag and freshness over time.

import { count, duration, element, link, notice } from "./parts.js";

const [WIDTH, HEIGHT] = [400, 72];

function plot(samples, measure, title, meaning, spell) {
  const known = samples.filter((sample) => sample[measure] !== null);
  const [start, end] = [known[0]?.time, known.at(-1)?.time];
  const peak = Math.max(0, ...known.map((sample) => sample[measure]));
  const x = (sample) => (WIDTH * (sample.time - start)) / (end - start || 1);
  const y = (sample) => HEIGHT - ((HEIGHT - 4) * sample[measure]) / (peak || 1);
  const line = known.map((sample) => `${x(sample).toFixed(1)},${y(sample).toFixed(1)}`).join(" L");
  const paths = known.length > 1 && [
    element("path", { class: "area", d: `M0,${HEIGHT} L${line} L${WIDTH},${HEIGHT} Z` }),
    element("path", { class: "line", d: `M${line}` }),
  ];
  const latest = samples.at(-1)?.[measure] ?? null;
  const scale = paths ? [`last ${duration((end - start) / 1000)}`, `peak ${spell(peak)}`] : ["no history yet", ""];
  return element(
    "figure",
    { title: meaning, "data-measure": measure },
    element("figcaption", {}, title, element("b", {}, latest === null ? "–" : spell(latest))),
    element("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title }, paths),
    element("div", { class: "scale" }, scale.map((text) => element("span", {}, text))),
  );
}

function state({ stopped, paused, error, samples }) {
  if (stopped) return ["Stopped", "bad"];
  if (paused) return ["Paused", "warn"];
  if (error || !samples.length) return ["Unknown", "warn"];
  if (samples.slice(-12).some((sample) => sample.throughput > 0)) return ["Ingesting", "good"];
  return samples.at(-1).freshness === 0 ? ["Up to date", "good"] : ["Behind", "warn"];
}

export function card(pipeline) {
  const { name, topic, table, samples, stopped, error } = pipeline;
  const [word, tone] = state(pipeline);
  return element(
    "section",
    {},
    element(
      "div",
      { class: "title" },
      element("h2", {}, link({ name, topic }, name)),
      element("span", { class: "faint" }, `${topic} → ${table}`),
      element("span", { class: `state ${tone}` }, word),
    ),
    stopped && notice(stopped),
    error && notice(error, "warn"),
    element(
      "div",
      { class: "plots" },
      plot(samples, "throughput", "Throughput", "Records taken each second", (rate) => `${count(rate)}/s`),
      plot(samples, "lag", "Lag", "Records in Kafka that have not been taken", count),
      plot(samples, "freshness", "Freshness", "How far the table is behind its topic", duration),
    ),
  );
}
