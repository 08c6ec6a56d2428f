// Hovering over a chart reads its values. Dragging across it zooms in, and a double click zooms out.
const tip = document.getElementById("tip");
const charts = [...document.querySelectorAll(".chart")].map(svg => {
  const data = JSON.parse(svg.dataset.chart), last = Math.max(data.labels.length - 1, 1);
  return {...data, svg, plot: svg.querySelector(".plot"), last, from: 0, to: last};
});

function placeOf(chart, event) {
  const box = chart.svg.getBoundingClientRect(), scale = box.width / chart.svg.viewBox.baseVal.width;
  const share = ((event.clientX - box.left) / scale - chart.plot.x.baseVal.value) / chart.plot.width.baseVal.value;
  const place = Math.round(chart.from + Math.min(Math.max(share, 0), 1) * (chart.to - chart.from));
  return Math.min(place, chart.labels.length - 1);
}

function linked(chart) {
  return charts.filter(other => other === chart || (chart.axis && other.axis === chart.axis));
}

function zoom(chart, from, to) {
  for (const each of linked(chart)) {
    Object.assign(each, {from, to});
    each.plot.setAttribute("viewBox", `${from} -20 ${to - from} 1040`);
    each.svg.querySelector(".start").textContent = each.labels[from];
    each.svg.querySelector(".end").textContent = each.labels[Math.min(to, each.labels.length - 1)];
  }
}

function choose(chart, from, to) {
  const band = chart.plot.querySelector(".chosen");
  band.setAttribute("x", Math.min(from, to));
  band.setAttribute("width", Math.abs(to - from));
}

function point(chart, place) {
  for (const each of linked(chart)) {
    each.plot.querySelector(".cursor").setAttribute("d", place === null ? "" : `M${place} 0v1000`);
  }
  tip.hidden = place === null;
}

for (const chart of charts) {
  let pressedAt = null;
  chart.svg.addEventListener("pointerdown", event => {
    pressedAt = placeOf(chart, event);
    chart.svg.setPointerCapture(event.pointerId);
  });
  chart.svg.addEventListener("pointermove", event => {
    const place = placeOf(chart, event);
    const readings = chart.series.map(([name, values]) => `${name}: ${values[place] || "not measured"}`);
    tip.textContent = [chart.labels[place], ...readings].join("\n");
    point(chart, place);
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 14}px`;
    if (pressedAt !== null) choose(chart, pressedAt, place);
  });
  chart.svg.addEventListener("pointerup", event => {
    const place = placeOf(chart, event);
    if (pressedAt !== null && place !== pressedAt) zoom(chart, Math.min(place, pressedAt), Math.max(place, pressedAt));
    pressedAt = null;
    choose(chart, 0, 0);
  });
  chart.svg.addEventListener("pointerleave", () => point(chart, null));
  chart.svg.addEventListener("dblclick", () => zoom(chart, 0, chart.last));
}
