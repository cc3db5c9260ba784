// The chart of memory over time, with its peak marked.

const CHART = { width: 1200, height: 220, left: 76, right: 20, top: 24, bottom: 24 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// In the unit that suits `scale`.
function duration(microseconds, scale = microseconds) {
  const units = [[864e8, "d"], [36e8, "h"], [6e7, "min"], [1e6, "s"], [1e3, "ms"]];
  const [length, name] = units.find(([length]) => scale >= 2 * length) ?? units.at(-1);
  return `${Number((microseconds / length).toPrecision(3))} ${name}`;
}

// The multiples, up to `most`, of the first of `steps` that gives no more than `count`.
function ticks(most, steps, count) {
  const step = steps.find((step) => most / step <= count) ?? most;
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, position) => position * step);
}

function drawChart(timeline) {
  const { width, height, left, right, top, bottom } = CHART;
  const end = Math.max(1, timeline.at(-1).microseconds);
  const most = timeline.reduce((most, at) => Math.max(most, at.committed_bytes, at.live_bytes), 1);
  const x = (microseconds) => left + ((width - left - right) * microseconds) / end;
  const y = (bytes) => height - bottom - ((height - top - bottom) * bytes) / most;
  const label = (text, at, anchor, kind = "") =>
    shape("text", { x: at[0], y: at[1], "text-anchor": anchor, class: kind }, text);
  const describe = (at) => `${size(at.live_bytes)} live after ${duration(at.microseconds)}`;

  const chart = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Memory over time" });
  for (const bytes of ticks(most, Array.from({ length: 60 }, (_, power) => 2 ** power), 5)) {
    chart.append(shape("path", { class: "grid", d: `M${left},${y(bytes)}H${width - right}` }));
    chart.append(label(size(bytes), [left - 8, y(bytes) + 4], "end"));
  }
  const seconds = [1, 2, 5, 10, 20, 60, 120, 300, 600, 1200, 3600, 7200, 21600, 43200, 86400, 604800, 2419200];
  const steps = [1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5, ...seconds.map((count) => count * 1e6)];
  const times = ticks(end, steps, 10);
  // All have the unit of the step, in which each is a whole number.
  const tick = (time) => duration(time, 2 * (times[1] ?? 0));
  for (const time of times) chart.append(label(tick(time), [x(time), height - 6], "middle", "time"));
  // A figure holds until the next moment.
  for (const [kind, key] of [["heap", "committed_bytes"], ["live", "live_bytes"]]) {
    const outline = timeline.map((at) => `H${x(at.microseconds)}V${y(at[key])}`).join("");
    chart.append(shape("path", { class: `area ${kind}`, d: `M${left},${y(0)}${outline}V${y(0)}Z` }));
  }

  const peak = timeline.reduce((peak, at) => (at.live_bytes > peak.live_bytes ? at : peak));
  const [peakX, isLate] = [x(peak.microseconds), peak.microseconds > end / 2];
  chart.append(shape("path", { class: "marker", d: `M${peakX},6V${y(0)}` }));
  chart.append(shape("circle", { class: "marker", cx: peakX, cy: y(peak.live_bytes), r: 4 }));
  chart.append(label(`Peak: ${describe(peak)}`, [peakX + (isLate ? -8 : 8), 15], isLate ? "end" : "start", "named"));
  chart.onmousemove = (event) => {
    const bounds = chart.getBoundingClientRect();
    const pointed = ((event.clientX - bounds.left) * width) / bounds.width;
    const at = timeline.findLast((at) => x(at.microseconds) <= pointed) ?? timeline[0];
    byId("moment").textContent = `${describe(at)}, in a heap of ${size(at.committed_bytes)}`;
  };
  byId("chart").append(chart);
  byId("history").hidden = false;
}
