// Turns what is open into SVG. Users' text enters the page only through textContent.
const [canvas, view] = [byId("canvas"), byId("view")];
const QUIET = "#9AA2AE";
const MOST_SIDEWAYS = 12; // arrows to the optimiser; of more, only those of the selected box show
const ruler = document.createElement("canvas").getContext("2d");

function element(parent, tag, attributes = {}, text = "") {
  const made = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

function duration(seconds) {
  const [scale, unit] = seconds >= 0.9995 ? [1, "s"] : seconds >= 9.995e-4 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

const share = (seconds) => `${((100 * seconds) / root.own).toFixed(1)}%`;
const heat = (fraction) => `rgb(${hot.map((channel) => Math.round(255 + (channel - 255) * fraction))})`;

const timeOf = ({ own, shared }) => [own && `${duration(own)} (${share(own)})`, shared && `${duration(shared)} shared`].filter(Boolean).join(" + ");

function linesOf(item) {
  if (!item.children) return item.lines;
  if (item.open) return [`− ${item.name}${item.beside && item.own ? `: ${timeOf(item)}` : ""}`];
  return [`+ ${item.name}`, `${item.size} node${item.size > 1 ? "s" : ""}`, timeOf(item)].filter(Boolean);
}

// The layout always runs down. To run across, sizes are turned on the way in, and places after.
const turned = (each) => (across ? { ...each, x: each.y, y: each.x, width: each.height, height: each.width } : each);

function sizeOf(item, leastWidth = 220) {
  const widths = linesOf(item).map((line, i) => {
    ruler.font = `${i ? "10px" : item.open ? "11px" : "bold 12px"} Helvetica, Arial, sans-serif`;
    return ruler.measureText(line).width + 18;
  });
  const { width, height } = turned({ width: Math.max(...widths), height: widths.length * 13 + 9 });
  return { width: Math.max(width, across && !item.children ? 0 : leastWidth), height };
}

// A smooth line that passes through each point along the direction of the flow.
function curve(points) {
  const text = (x, y) => (across ? `${y},${x}` : `${x},${y}`);
  const [from, to] = [points[0], points.at(-1)];
  const arc = (first, second) => `M${text(from.x, from.y)}C${text(...first)} ${text(...second)} ${text(to.x, to.y)}`;
  if (points[1].over) return arc([from.x, points[1].y - 6], [to.x, points[1].y - 6]);
  if (points[1].sideways) return arc([(from.x + to.x) / 2, from.y], [(from.x + to.x) / 2, to.y]);
  const pieces = points.slice(1).map(({ x, y }, i) => {
    const [last, middle] = [points[i], (points[i].y + y) / 2];
    return y === last.y ? `L${text(x, y)}` : `C${text(last.x, middle)} ${text(x, middle)} ${text(x, y)}`;
  });
  return `M${text(from.x, from.y)}${pieces.join("")}`;
}

let placed = new Map(); // each shown item's place and size, its element, and the `handle` to click on
let lines = []; // each shown arrow, with its element

function drawItem(place, slowest) {
  const { item, x, y, width, height } = place;
  const style = item.open ? "module" : item.children ? "folded" : "node";
  const transform = `translate(${x - width / 2},${y - height / 2})`;
  const shape = element(view, "g", { class: style, id: item.id, transform });
  const [fill, stroke] = item.children ? ["#ECEFF3", "#55627A"] : kinds[item.kind];
  element(shape, "rect", { width, height, rx: 6, fill: slowest ? heat((item.own + item.shared) / slowest) : fill, stroke });
  const handle = item.open ? element(shape, "text", { x: 7, y: 13 }, linesOf(item)[0]) : shape;
  if (!item.open)
    linesOf(item).forEach((line, i) => element(shape, "text", { x: width / 2, y: 15 + 13 * i, class: i ? "" : "title" }, line));
  shape.classList.toggle("returned", Boolean(item.returned));
  handle.setAttribute("tabindex", 0);
  handle.setAttribute("role", "button");
  handle.item = item;
  placed.set(item, { ...place, shape, handle });
}

function draw() {
  const { places, routes } = layOutGroup(root, sizeOf, shownArrows());
  const [whole, ...parts] = places.map(turned);
  const placeOf = new Map(places.map((place) => [place.item, place]));
  const closed = parts.filter(({ item }) => !item.open);
  const slowest = Math.max(0, ...closed.map(({ item }) => item.own + item.shared));
  view.replaceChildren();
  placed = new Map([[root, whole]]);
  parts.filter(({ item }) => item.open).forEach((place) => drawItem(place));
  lines = routes.map((route) => {
    const d = curve(pointsOf(route, placeOf.get(route.tail), placeOf.get(route.head)));
    const looks = { stroke: pens[route.kind], "marker-end": `url(#to-${route.kind})` };
    const style = `arrow ${route.kind}${route.sideways ? " sideways" : ""}`;
    return { ...route, shape: element(view, "path", { class: style, d, ...looks }) };
  });
  closed.forEach((place) => drawItem(place, slowest));
  view.classList.toggle("crowded", routes.filter((route) => route.sideways).length > MOST_SIDEWAYS);
  byId("slowest").textContent = duration(slowest);
}

const pens = { saved: QUIET, implied: QUIET, link: QUIET, body: "#55627A" };
for (const [kind, [fill, pen, name]] of Object.entries(kinds)) {
  pens[kind] = pen;
  if (kind !== "number" && boxes.some((box) => box.kind === kind)) {
    const entry = element(byId("legend"), "span");
    element(entry, "i", { style: `background:${times.length ? "none" : fill};color:${pen}` });
    entry.append(name);
  }
}
byId("scale").hidden = !times.length;
byId("ramp").style.background = `linear-gradient(to right, ${heat(0)}, ${heat(1)})`;
for (const [kind, fill] of Object.entries(pens)) {
  const size = { markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse" };
  const shape = { id: `to-${kind}`, viewBox: "0 0 8 8", refX: 8, refY: 4, orient: "auto", ...size };
  element(element(canvas.firstChild, "marker", shape), "path", { d: "M0,1L8,4L0,7z", fill });
}
