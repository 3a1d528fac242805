// Users' text enters the page only through textContent.
"use strict";
const byId = (id) => document.getElementById(id);
const { boxes, arrows, kinds, fold, across } = JSON.parse(byId("data").textContent);
const [canvas, view] = [byId("canvas"), byId("view")];
const COMFORTABLE = 150; // boxes shown at first, and in one group
const MOST_SHOWN = 600; // more take dagre too long
const QUIET = "#9AA2AE";

function element(parent, tag, attributes = {}, text = "") {
  const made = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

// The tree of groups: modules, and within a crowded one, runs of consecutive nodes.

const groups = [];
const newGroup = (name, children = []) => {
  groups.push({ id: `g${groups.length}`, name, children, inner: new Map(), open: false });
  return groups.at(-1);
};
const root = Object.assign(newGroup(""), { open: true });
const boxWith = new Map(boxes.map((box) => [box.id, box]));
const firstBox = (item) => (item.children ? firstBox(item.children[0]) : item);
const lastBox = (item) => (item.children ? lastBox(item.children.at(-1)) : item);

for (const box of boxes) {
  let group = root;
  box.module.forEach((name, depth) => {
    if (!group.inner.has(name)) {
      group.inner.set(name, newGroup(box.module.slice(0, depth + 1).join(".").replace(/^\d+$/, "layer $&")));
      group.children.push(group.inner.get(name));
    }
    group = group.inner.get(name);
  });
  group.children.push(box);
  Object.assign(box, { inputs: [], consumers: [] });
  box.text = [...box.lines, ...Object.values(box.details)].join("\n").toLowerCase();
}
for (const [tail, head] of arrows.filter(([, , kind]) => kind !== "link")) {
  boxWith.get(tail).consumers.push(boxWith.get(head));
  boxWith.get(head).inputs.push(boxWith.get(tail));
}

function settle(group, depth) {
  while (group.children.length > COMFORTABLE * 2) {
    const runs = [];
    for (let start = 0; start < group.children.length; start += 50) {
      const run = group.children.slice(start, start + 50);
      const [first, last] = [firstBox(run[0]), lastBox(run.at(-1))];
      runs.push(newGroup(`nodes ${first.details.node} to ${last.details.node}`, run));
    }
    group.children = runs;
  }
  Object.assign(group, { depth, size: 0, seconds: 0 });
  for (const child of group.children) {
    if (child.children) settle(child, depth + 1);
    child.parent = group;
    group.size += child.size ?? 1;
    group.seconds += child.seconds;
  }
}
settle(root, 0);

const ancestors = (item) => (item.parent ? [...ancestors(item.parent), item.parent] : []);
const shownFor = (box) => ancestors(box).find((group) => !group.open) ?? box;
const countShown = (item) =>
  item.open ? item.children.reduce((sum, child) => sum + countShown(child), 0) : 1;

// Opens whole levels, from the outside in, as long as no more than `most` boxes show.
function openLevels(levels, most) {
  const openTo = (depth) => groups.forEach((group) => (group.open = group.depth <= depth));
  const deepest = groups.reduce((depth, group) => Math.max(depth, group.depth), 0);
  let depth = Math.min(levels, deepest);
  for (openTo(depth); depth > 0 && countShown(root) > most; ) openTo(--depth);
}

function open(group) {
  const path = [...ancestors(group), group];
  path.forEach((each) => (each.open = true));
  if (countShown(root) > MOST_SHOWN) groups.forEach((each) => (each.open = path.includes(each)));
}

// Layout and drawing.

const ruler = document.createElement("canvas").getContext("2d");

function linesOf(item) {
  if (!item.children) return item.lines;
  const share = root.seconds ? [`${((100 * item.seconds) / root.seconds).toFixed(1)}% of the time`] : [];
  return [`+ ${item.name}`, `${item.size} node${item.size > 1 ? "s" : ""}`, ...share];
}

// The layout always runs down. To run across, sizes are turned on the way in, and places after.
const turned = (each) =>
  across ? { ...each, x: each.y, y: each.x, width: each.height, height: each.width } : each;

function sizeOf(item, leastWidth = 220) {
  const widths = linesOf(item).map((line, i) => {
    ruler.font = `${i ? "10px" : "bold 12px"} Helvetica, Arial, sans-serif`;
    return ruler.measureText(line).width + 18;
  });
  const { width, height } = turned({ width: Math.max(...widths), height: widths.length * 13 + 9 });
  return { width: Math.max(width, across && !item.children ? 0 : leastWidth), height };
}

// The arrows between the boxes that show, by the innermost group that holds both ends.
function shownArrows() {
  const [byGroup, seen] = [new Map(), new Set()];
  const shown = new Map(boxes.map((box) => [box.id, shownFor(box)]));
  for (const [from, to, kind, upward] of arrows) {
    const [tail, head, solid] = [shown.get(from), shown.get(to), kind in kinds];
    if (tail === head || (!solid && (tail.children || head.children))) continue;
    if (seen.size === seen.add(`${tail.id} ${head.id} ${kind}`).size) continue;
    const group = ancestors(tail).findLast((each) => ancestors(head).includes(each));
    if (!byGroup.has(group)) byGroup.set(group, []);
    byGroup.get(group).push({ tail, head, kind, upward, solid });
  }
  return byGroup;
}

// A smooth line that passes through each point along the direction of the flow.
function curve(points) {
  const text = (x, y) => (across ? `${y},${x}` : `${x},${y}`);
  if (points[1].over) {
    const [from, { y }, to] = points;
    return `M${text(from.x, from.y)}C${text(from.x, y - 6)} ${text(to.x, y - 6)} ${text(to.x, to.y)}`;
  }
  const pieces = points.slice(1).map(({ x, y }, i) => {
    const [from, middle] = [points[i], (points[i].y + y) / 2];
    return y === from.y ? `L${text(x, y)}` : `C${text(from.x, middle)} ${text(x, middle)} ${text(x, y)}`;
  });
  return `M${text(points[0].x, points[0].y)}${pieces.join("")}`;
}

function onActivate(target, action) {
  target.setAttribute("tabindex", 0);
  target.addEventListener("click", (event) => (event.stopPropagation(), dragged || action()));
  target.addEventListener("keydown", (event) => event.key === "Enter" && action());
}

let placed = new Map(); // each shown item's place, size and element
let lines = []; // each shown arrow, with its element

function drawItem(place) {
  const { item, x, y, width, height } = place;
  const style = item.open ? "module" : item.children ? "folded" : "node";
  const transform = `translate(${x - width / 2},${y - height / 2})`;
  const shape = element(view, "g", { class: style, id: item.id, transform });
  const colours = item.children ? ["#ECEFF3", "#55627A"] : [item.fill, kinds[item.kind][1]];
  element(shape, "rect", { width, height, rx: 6, fill: colours[0], stroke: colours[1] });
  if (item.open) {
    onActivate(element(shape, "text", { x: 7, y: 13 }, `− ${item.name}`), () => toggle(item));
  } else {
    linesOf(item).forEach((line, i) =>
      element(shape, "text", { x: width / 2, y: 15 + 13 * i, class: i ? "" : "title" }, line),
    );
    shape.classList.toggle("returned", Boolean(item.returned));
    onActivate(shape, () => (item.children ? toggle(item) : select(item)));
  }
  placed.set(item, { ...place, shape });
}

function draw() {
  const { places, routes } = layOutGroup(root, sizeOf, shownArrows());
  const [whole, ...parts] = places.map(turned);
  const placeOf = new Map(places.map((place) => [place.item, place]));
  view.replaceChildren();
  placed = new Map([[root, whole]]);
  parts.filter(({ item }) => item.open).forEach(drawItem);
  lines = routes.map((route) => {
    const d = curve(pointsOf(route, placeOf.get(route.tail), placeOf.get(route.head)));
    const looks = { stroke: pens[route.kind], "marker-end": `url(#to-${route.kind})` };
    return { ...route, shape: element(view, "path", { class: `arrow ${route.kind}`, d, ...looks }) };
  });
  parts.filter(({ item }) => !item.open).forEach(drawItem);
  highlight();
}

const pens = { saved: QUIET, implied: QUIET, link: QUIET };
for (const [kind, [fill, pen, name]] of Object.entries(kinds)) {
  pens[kind] = pen;
  if (kind !== "number" && boxes.some((box) => box.kind === kind)) {
    const entry = element(byId("legend"), "span");
    element(entry, "i", { style: `background:${root.seconds ? "none" : fill};color:${pen}` });
    entry.append(name);
  }
}
for (const [kind, fill] of Object.entries(pens)) {
  const size = { markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse" };
  const shape = { id: `to-${kind}`, viewBox: "0 0 8 8", refX: 8, refY: 4, orient: "auto", ...size };
  element(element(canvas.firstChild, "marker", shape), "path", { d: "M0,1L8,4L0,7z", fill });
}

// Panning and zooming.

const camera = { x: 0, y: 0, scale: 1 };
let dragged = false;

function moveCamera(changes) {
  const { x, y, scale } = Object.assign(camera, changes);
  view.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
}

function centre({ x, y }, scale = camera.scale) {
  const { width, height } = canvas.getBoundingClientRect();
  moveCamera({ x: width / 2 - x * scale, y: height / 2 - y * scale, scale });
}

// Shows the whole graph; or its beginning, if it would then be smaller than `least`.
function fit(least = 0) {
  if (!boxes.length) return;
  const [{ x, y, width, height }, room] = [placed.get(root), canvas.getBoundingClientRect()];
  const whole = Math.min(1.4, (room.width - 40) / width, (room.height - 70) / height);
  const scale = Math.max(whole, least, 0.001);
  centre({ x, y }, scale);
  if (scale > whole) moveCamera(across ? { x: (width / 2 - x) * scale } : { y: (height / 2 - y) * scale });
}

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
  const scale = Math.min(6, Math.max(0.005, camera.scale * Math.exp(-pixels / 400)));
  const [ratio, { left, top }] = [scale / camera.scale, canvas.getBoundingClientRect()];
  const [x, y] = [event.clientX - left, event.clientY - top];
  moveCamera({ x: x + (camera.x - x) * ratio, y: y + (camera.y - y) * ratio, scale });
});

canvas.addEventListener("pointerdown", (down) => {
  const [{ x, y }, drag] = [camera, new AbortController()];
  dragged = false;
  const follow = (event) => {
    const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
    dragged ||= Math.hypot(dx, dy) > 4;
    if (dragged) moveCamera({ x: x + dx, y: y + dy });
  };
  addEventListener("pointermove", follow, { signal: drag.signal });
  for (const end of ["pointerup", "pointercancel"])
    addEventListener(end, () => drag.abort(), { signal: drag.signal });
});

// Folding, selecting and searching.

let [selected, matches, turn] = [null, [], -1];

function highlight() {
  const [matching, chosen] = [new Set(matches.map(shownFor)), selected && shownFor(selected)];
  view.classList.toggle("searching", matches.length > 0);
  for (const [item, { shape }] of placed) {
    shape?.classList.toggle("match", matching.has(item));
    shape?.classList.toggle("selected", item === chosen);
  }
  for (const { tail, head, shape } of lines)
    shape.classList.toggle("near", tail === chosen || head === chosen);
}

// The group's corner stays where it is on the screen, so that the reader keeps their place.
function toggle(group) {
  const corner = () => {
    const { x, y, width, height } = placed.get(group) ?? placed.get(shownFor(firstBox(group)));
    return [x - width / 2, y - height / 2].map((length) => length * camera.scale);
  };
  const before = corner();
  if (group.open) group.open = false;
  else open(group);
  draw();
  const after = corner();
  moveCamera({ x: camera.x + before[0] - after[0], y: camera.y + before[1] - after[1] });
}

function select(box) {
  const panel = byId("details");
  [selected, panel.hidden] = [box, !box];
  panel.replaceChildren();
  highlight();
  if (!box) return;
  element(panel, "h2", {}, box.lines[0]);
  const list = element(panel, "dl");
  for (const [name, text] of Object.entries(box.details)) {
    element(list, "dt", {}, name);
    element(list, "dd", {}, text);
  }
  for (const name of ["inputs", "consumers"].filter((each) => box[each].length)) {
    element(list, "dt", {}, name);
    const links = element(list, "dd");
    for (const other of box[name].slice(0, 50))
      element(links, "button", {}, `${other.details.node} ${other.lines[0]}`).onclick = () => visit(other);
    if (box[name].length > 50) links.append(`and ${box[name].length - 50} more`);
  }
}

function visit(box) {
  if (shownFor(box) !== box) open(box.parent), draw();
  select(box);
  centre(placed.get(box), Math.max(camera.scale, 1));
}

byId("search").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/).filter(Boolean);
  matches = words.length ? boxes.filter((box) => words.every((word) => box.text.includes(word))) : [];
  turn = -1;
  byId("found").textContent = words.length ? `${matches.length} found` : "";
  highlight();
});
byId("search").addEventListener("keydown", ({ key, shiftKey }) => {
  if (key !== "Enter" || !matches.length) return;
  turn = (shiftKey ? Math.max(turn, 0) + matches.length - 1 : turn + 1) % matches.length;
  byId("found").textContent = `${turn + 1} of ${matches.length}`;
  visit(matches[turn]);
});

function show(levels, most) {
  openLevels(levels, most);
  draw();
  fit(0.75);
}

canvas.addEventListener("click", () => dragged || select(null));
addEventListener("keydown", ({ key }) => key === "Escape" && select(null));
byId("fold").onclick = () => show(0, MOST_SHOWN);
byId("unfold").onclick = () => show(Infinity, MOST_SHOWN);
byId("fit").onclick = () => fit();
byId("fold").hidden = byId("unfold").hidden = groups.length === 1;
if (boxes.length) show(fold ?? Infinity, fold === null ? COMFORTABLE : MOST_SHOWN);
