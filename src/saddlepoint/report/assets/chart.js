
// The trade-off chart. Pointing at a point shows its values, and choosing it lists its policy.
const FRAME = { left: 78, right: 626, top: 12, bottom: 352 };

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return byId("chart").appendChild(made);
}

// A function from values to pixels, with round values to mark.
function scale(values, from, to) {
  let low = values.reduce((one, other) => Math.min(one, other));
  let high = values.reduce((one, other) => Math.max(one, other));
  const size = Math.max(Math.abs(low), Math.abs(high));
  const margin = high - low > 1e-9 * size ? 0.06 * (high - low) : 0.1 * size || 1;
  [low, high] = [low - margin, high + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 7);
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= high; count++) ticks.push(count * step + 0);
  return Object.assign((value) => from + ((value - low) / (high - low)) * (to - from), { ticks });
}

function tickText(value) {
  const usual = value === 0 || (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e8);
  return value.toLocaleString("en", { maximumSignificantDigits: 11, notation: usual ? "standard" : "scientific" });
}

function startChart(chart) {
  const points = chart.points.map((values, point) => ({
    title: `point ${point}`,
    values,
    texts: chart.texts[point],
    intervals: chart.intervals?.[point],
    policy: chart.policies[point],
  }));
  const all = chart.own ? [...points, chart.own] : points;
  const targets = chart.targets ?? [];
  const rays = chart.rays ?? [];
  let chosen = chart.own ?? points[0];
  let ring;

  function drawAxes(x, y, names) {
    const { left, right, top, bottom } = FRAME;
    for (const tick of x.ticks) {
      shape("line", { class: "grid", x1: x(tick), x2: x(tick), y1: top, y2: bottom });
      shape("text", { x: x(tick), y: bottom + 17, "text-anchor": "middle" }, tickText(tick));
    }
    for (const tick of y.ticks) {
      shape("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) });
      shape("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, tickText(tick));
    }
    const named = { "text-anchor": "middle", "font-weight": 600 };
    shape("text", { ...named, x: (left + right) / 2, y: bottom + 40 }, names[0]);
    shape("text", { ...named, transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }, names[1]);
  }

  function drawTarget({ number, text }, x, y) {
    const { left, right, top, bottom } = FRAME;
    if (y) {
      shape("line", { class: "target", x1: left, x2: right, y1: y(number), y2: y(number) });
      shape("text", { class: "target", x: left + 6, y: y(number) - 5 }, text);
      return;
    }
    const side = x(number) > (left + right) / 2 ? -1 : 1;
    shape("line", { class: "target", x1: x(number), x2: x(number), y1: top, y2: bottom });
    shape("text", { class: "target", x: x(number) + 6 * side, y: bottom - 7, "text-anchor": side < 0 ? "end" : "start" }, text);
  }

  function draw() {
    const axes = [byId("across").selectedIndex, byId("up").selectedIndex];
    const extent = (axis) => [
      ...all.flatMap((point) => point.intervals?.[axis] ?? [point.values[axis]]),
      ...rays.map(([, tip]) => tip[axis]),
      ...targets.filter((target) => target.axis === axis).map((target) => target.number),
    ];
    const x = scale(extent(axes[0]), FRAME.left, FRAME.right);
    const y = scale(extent(axes[1]), FRAME.bottom, FRAME.top);
    byId("chart").replaceChildren();
    drawAxes(x, y, axes.map((axis) => chart.names[axis] + (chart.hints[axis] && ` (${chart.hints[axis]})`)));
    for (const target of targets) {
      if (target.axis === axes[0]) drawTarget(target, x, null);
      if (target.axis === axes[1]) drawTarget(target, null, y);
    }
    for (const point of all) [point.cx, point.cy] = [x(point.values[axes[0]]), y(point.values[axes[1]])];
    const through = (corners) => corners.map((values) => `${x(values[axes[0]])},${y(values[axes[1]])}`).join(" ");
    if (chart.joined) shape("polyline", { class: "curve", points: through(chart.points) });
    for (const ray of rays) shape("polyline", { class: "curve", "stroke-dasharray": "6 4", points: through(ray) });
    for (const { cx, cy, intervals } of points) {
      if (intervals) {
        const [[x1, x2], [y1, y2]] = [intervals[axes[0]].map(x), intervals[axes[1]].map(y)];
        shape("path", { class: "interval", d: `M${x1},${cy}H${x2}M${cx},${y1}V${y2}` });
      }
      shape("circle", { class: "point", cx, cy, r: points.length > 50 ? 2.5 : 4 });
    }
    if (chart.own) shape("circle", { class: "own", cx: chart.own.cx, cy: chart.own.cy, r: 6.5 });
    ring = shape("circle", { class: "chosen", r: 9.5 });
    inspect(chosen);
  }

  function inspect(point) {
    ring.setAttribute("cx", point.cx);
    ring.setAttribute("cy", point.cy);
    byId("point-title").textContent = point.title;
    byId("point").replaceChildren(...chart.names.flatMap((name, axis) => [element("dt", name), element("dd", point.texts[axis])]));
  }

  function choose(point) {
    inspect((chosen = point));
    showPolicy(point.policy);
  }

  function nearest(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("chart").getScreenCTM().inverse());
    // The result's own point wins over one that it covers.
    const distance = (point) => Math.hypot(point.cx - x, point.cy - y) - (point === chart.own ? 4 : 0);
    return all.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  }

  ["across", "up"].forEach((id, axis) => {
    byId(id).append(...chart.names.map((name) => element("option", name)));
    byId(id).selectedIndex = axis;
    byId(id).addEventListener("change", draw);
  });
  byId("axes").hidden = chart.names.length < 3;
  byId("point-hint").textContent = byId("policy") ? "Click a point to list its policy below." : "";
  byId("chart").addEventListener("pointermove", (event) => inspect(nearest(event)));
  byId("chart").addEventListener("pointerleave", () => inspect(chosen));
  byId("chart").addEventListener("click", (event) => choose(nearest(event)));
  byId("chart").addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const order = [...all].sort((one, other) => one.cx - other.cx);
    if (move) choose(order[order.indexOf(chosen) + move] ?? chosen);
  });
  draw();
  choose(chosen);
}

if (byId("chart")) startChart(data.chart);
