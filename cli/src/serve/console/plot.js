// A pipeline's card: its state, and its throughput, lag and freshness over time.

import { count, counted, duration, element, link, notice } from "./parts.js";

const [WIDTH, HEIGHT] = [400, 72];
// Records are taken in batches, so one sample's rate swings between nothing and a whole batch.
const AVERAGED_SAMPLES = 6;

function withAverageThroughput(samples) {
  return samples.map((sample, index) => {
    const [before, ...recent] = samples.slice(Math.max(0, index - AVERAGED_SAMPLES), index + 1);
    const spans = recent.map(({ time }, place) => time - (recent[place - 1] ?? before).time);
    const sum = recent.reduce((sum, { throughput }, place) => sum + throughput * spans[place], 0);
    return { ...sample, throughput: recent.length ? sum / (sample.time - before.time) : null };
  });
}

// The stretches of samples in which the measure is known. A plot has gaps between them.
function stretches(samples, measure) {
  const found = [[]];
  for (const sample of samples) {
    if (sample[measure] === null) found.push([]);
    else found.at(-1).push(sample);
  }
  return found.filter((stretch) => stretch.length);
}

function plot(samples, measure, title, meaning, spell) {
  const [start, end] = [samples[0]?.time, samples.at(-1)?.time];
  const peak = Math.max(0, ...samples.map((sample) => sample[measure]));
  const x = (sample) => ((WIDTH * (sample.time - start)) / (end - start)).toFixed(1);
  const y = (sample) => (HEIGHT - ((HEIGHT - 4) * sample[measure]) / (peak || 1)).toFixed(1);
  const paths = stretches(samples.length > 1 ? samples : [], measure).flatMap((stretch) => {
    const line = stretch.map((sample) => `${x(sample)},${y(sample)}`).join(" L");
    return [
      element("path", { class: "area", d: `M${x(stretch[0])},${HEIGHT} L${line} V${HEIGHT} Z` }),
      // The last step makes a lone sample a dot.
      element("path", { class: "line", d: `M${line} h0` }),
    ];
  });
  const latest = samples.at(-1)?.[measure] ?? null;
  const scale = paths.length ? [`last ${duration((end - start) / 1000)}`, `peak ${spell(peak)}`] : ["no history yet", ""];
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
      plot(withAverageThroughput(samples), "throughput", "Throughput", "Records taken each second, averaged over 30 s", (rate) => `${count(rate)}/s`),
      plot(samples, "lag", "Lag", "Records in Kafka that have not been taken", (lag) => counted(lag, "record")),
      plot(samples, "freshness", "Freshness", "How long the oldest uncommitted record may have waited", duration),
    ),
  );
}
