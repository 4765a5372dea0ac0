"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const last = data.actions.length;
const slider = byId("step");
const [BLUE, ORANGE] = ["#0072b2", "#d55e00"];

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const number = (value) => String(Number(value.toPrecision(3)));
const picture = (pictures, step) => pictures.uris[pictures.at[Math.min(step, pictures.at.length - 1)]];

// Strings become text nodes, so nothing that an env or a model says is read as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function stroke(points, colour, width) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", "polyline");
  node.setAttribute("points", (points.length === 1 ? [points[0], points[0]] : points).join(" "));
  node.setAttribute("stroke", colour);
  node.setAttribute("stroke-width", width);
  return node;
}

function go(step) {
  slider.value = step;
  draw();
}

function strip(id, entries, text) {
  const button = ([step, value]) => element("button", { onclick: () => go(step) },
    element("img", { src: picture(data.frames, step), alt: "" }), `step ${step}`, element("br", {}), text(value));
  byId(id).replaceChildren(...entries.map(button));
}

const wipeStep = () => (byId("wipe")?.value ? Number(byId("wipe").value) : null);
const wiped = (step) => (wipeStep() === null ? undefined : data.wipes[wipeStep()][step - wipeStep()]);

// `series` holds [step, value] pairs.
function drawChart(id, series, step, colour, range) {
  if (!byId(id)) return;
  const values = series.map(([, value]) => value);
  const [low, high] = range ?? [values.reduce((a, b) => Math.min(a, b), 0), values.reduce((a, b) => Math.max(a, b), 0)];
  const points = series.map(([t, value]) => [t / last, 0.95 - 0.9 * (value - low) / (high - low || 1)]);
  byId(id).replaceChildren(stroke([[step / last, 0], [step / last, 1]], "#999", 1), stroke(points, colour, 2));
  const now = series.find(([t]) => t === step);
  byId(`${id}-now`).textContent = now ? number(now[1]) : "";
  byId(`${id}-range`).textContent = `${id !== "change" ? "From" : data.ranges ? "Shift of the means, as a share of their ranges, from" : "Total variation, from"} ${number(low)} to ${number(high)}`;
}

function drawCharts(step) {
  drawChart("value", data.values.map((heads, t) => [t, heads[0]]), step, BLUE);
  drawChart("bonus-value", data.values.map((heads, t) => [t, heads[1]]), step, BLUE);
  drawChart("bonus", Object.entries(data.novelty?.bonus ?? {}).map(([t, value]) => [Number(t), value]), step, BLUE);
  const change = (shares, t) => shares.reduce((sum, share, a) => sum + Math.abs(share - wiped(t)[a]), 0)
    / (data.parts * (data.ranges ? 1 : 2));
  drawChart("change", data.probabilities.flatMap((shares, t) => (wiped(t) ? [[t, change(shares, t)]] : [])), step, ORANGE, [0, 1]);
}

function drawMap(step) {
  const map = byId("map");
  if (!map) return;
  if (data.maps.uris.length) map.querySelector("img").src = picture(data.maps, step);
  if (!data.path) return;
  const other = data.playedOn?.path && data.playedOn.step === wipeStep() ? data.playedOn.path.slice(wipeStep()) : [];
  map.querySelector("svg").replaceChildren(
    stroke(data.path, "#ffffff60", 2), stroke(other, ORANGE, 5), stroke(data.path.slice(0, step + 1), "#ffd500", 2),
    stroke([data.path[step]], "#000", 9), stroke([data.path[step]], "#ffd500", 6));
}

function drawPolicy(step) {
  const bar = (share, className) => element("div", { className, style: `width: ${percent(share)}` });
  const other = wiped(step);
  const within = ([low, high], share) => number(low + share * (high - low));
  const text = (share, action) => (data.ranges ? within(data.ranges[action], share) : percent(share));
  const row = (share, action) => element("tr", { className: data.taken[step].includes(action) ? "taken" : "" },
    element("td", {}, data.actionNames[action]),
    element("td", {}, bar(share, "bar"), other ? bar(other[action], "bar wiped") : ""),
    element("td", {}, text(share, action)),
    element("td", { className: "orange" }, other ? text(other[action], action) : ""));
  byId("policy").replaceChildren(...(data.probabilities[step] ?? []).map(row));
  byId("result").textContent = step < last
    ? `It takes action ${data.actionTexts[step]}, for a reward of ${number(data.rewards[step])}.`
    : `The end: ${data.ending}.`;
}

function drawRecall(step) {
  if (!data.recall) return;
  const attention = data.recall.attention[step]?.[byId("layer").value];
  byId("shares").textContent = attention ? `${percent(attention.now)} to this frame, ${percent(attention.earlier)} to earlier ones` : "";
  strip("attended", attention?.most ?? [], percent);
  const token = ([name, cosine]) => element("span", {}, element("b", {}, name), ` ${cosine.toFixed(2)}`);
  byId("tokens").replaceChildren(...(data.recall.tokens[step] ?? []).map(token));
}

function drawNovelty(step) {
  if (!byId("nearest")) return;
  const nearest = data.novelty.nearest[step];
  byId("scored").textContent = !nearest ? "This step lies between strides, and earns no bonus."
    : nearest.length ? "The nearest frames in episodic memory:" : "The episodic memory is empty.";
  strip("nearest", nearest ?? [], number);
}

function draw() {
  const step = Number(slider.value);
  byId("step-text").textContent = `step ${step} of ${last}`;
  byId("frame").src = picture(data.frames, step);
  byId("goal").textContent = data.goals[step] ? `Goal: ${data.goals[step]}` : "";
  byId("caption").textContent = data.captions[step] ? `Caption: ${data.captions[step]}` : "";
  for (const part of [drawMap, drawPolicy, drawCharts, drawRecall, drawNovelty]) part(step);
}

let timer = null;
function togglePlay() {
  clearInterval(timer);
  if (timer === null && Number(slider.value) === last) go(0);
  const advance = () => (Number(slider.value) < last ? go(Number(slider.value) + 1) : togglePlay());
  timer = timer === null ? setInterval(advance, 200) : null;
  byId("play").textContent = timer === null ? "Play" : "Pause";
}

byId("play").onclick = togglePlay;
for (const control of [slider, byId("layer"), byId("wipe")]) control?.addEventListener("input", draw);
for (const chart of document.querySelectorAll(".chart")) {
  chart.onclick = (event) => {
    const box = chart.getBoundingClientRect();
    go(Math.round(last * (event.clientX - box.left) / box.width));
  };
}
byId("wipe-here")?.addEventListener("click", () => {
  const steps = Object.keys(data.wipes).map(Number);
  byId("wipe").value = steps.findLast((step) => step <= Number(slider.value)) ?? steps[0];
  draw();
});
if (data.playedOn) byId("wipe").value = data.playedOn.step;
draw();
