// The graph's boxes in a tree of groups: modules and bodies, and within a crowded one, runs of nodes.
"use strict";
const byId = (id) => document.getElementById(id);
const { boxes, arrows, times, kinds, hot, fold, across } = JSON.parse(byId("data").textContent);
const COMFORTABLE = 150; // boxes shown at first, and in one group
const MOST_SHOWN = 600; // more take dagre too long

const groups = [];
const newGroup = (name, children = []) => {
  groups.push({ id: `g${groups.length}`, name, children, inner: new Map(), open: false });
  return groups.at(-1);
};
const root = Object.assign(newGroup(""), { open: true });
const boxWith = new Map(boxes.map((box) => [box.id, box]));
const firstBox = (item) => (item.children ? firstBox(item.children[0]) : item);
const lastBox = (item) => (item.children ? lastBox(item.children.at(-1)) : item);
const ancestors = (item) => (item.parent ? [...ancestors(item.parent), item.parent] : []);
const shownFor = (item) => ancestors(item).find((group) => !group.open) ?? item;
const countShown = (item) => (item.open ? item.children.reduce((sum, child) => sum + countShown(child), 0) : 1);

for (const box of boxes) {
  let group = root;
  box.frames.forEach((name) => {
    if (!group.inner.has(name)) {
      group.inner.set(name, newGroup(name));
      group.children.push(group.inner.get(name));
    }
    group = group.inner.get(name);
  });
  group.children.push(box);
  Object.assign(box, { inputs: [], consumers: [], gradients: [], bodies: [], times: [] });
  box.text = [...box.lines, ...Object.values(box.details)].join("\n").toLowerCase();
}
for (const box of boxes) boxWith.get(box.of)?.gradients.push(box);
for (const [from, to, kind] of arrows) {
  const [tail, head] = [boxWith.get(from), boxWith.get(to)];
  if (kind === "body") {
    const body = head.frames.slice(0, tail.frames.length + 1).reduce((group, name) => group.inner.get(name), root);
    body.beside = from;
    tail.bodies.push(body);
  } else if (kind !== "link") {
    tail.consumers.push(head);
    head.inputs.push(tail);
  }
}

// The optimiser reads every layer's gradients. In the flow it would pull the model apart.
for (const { inner, children } of groups) if (inner.has("optimizer") && children.length > 1) inner.get("optimizer").aside = true;

function settle(group, depth) {
  const withBodies = (items) => items.flatMap((item) => [item, ...(item.bodies ?? [])]);
  let items = group.children.filter((item) => !(item.children && item.beside));
  while (items.length > COMFORTABLE * 2) {
    const runs = [];
    for (let start = 0; start < items.length; start += 50) {
      const run = items.slice(start, start + 50);
      const [first, last] = [firstBox(run[0]), lastBox(run.at(-1))];
      runs.push(newGroup(`nodes ${first.details.node} to ${last.details.node}`, withBodies(run)));
    }
    items = runs;
  }
  group.children = withBodies(items); // a body stays with its node
  Object.assign(group, { depth, size: 0, times: [] });
  for (const child of group.children) {
    if (child.children) settle(child, depth + 1);
    child.parent = group;
    group.size += child.size ?? Number(!child.id.includes("_")); // the copies of a number do not count
  }
}
settle(root, 0);

// A kernel's time is an item's own if all its nodes lie inside, and else shared with other items.
for (const item of [...boxes, ...groups]) Object.assign(item, { own: 0, shared: 0 });
for (const time of times) {
  const held = new Map();
  time.boxes = time.boxes.map((id) => boxWith.get(id));
  for (const item of time.boxes.flatMap((box) => [...ancestors(box), box])) held.set(item, (held.get(item) ?? 0) + 1);
  for (const [item, count] of held) {
    item[count === time.boxes.length ? "own" : "shared"] += time.seconds;
    item.times.push(time);
  }
}

// Opens whole levels, from the outside in, as long as no more than `most` boxes show.
function openLevels(levels, most, opens = () => true) {
  const openTo = (depth) => groups.forEach((group) => (group.open = group.depth <= depth && opens(group)));
  const deepest = groups.reduce((depth, group) => Math.max(depth, group.depth), 0);
  let depth = Math.min(levels, deepest);
  for (openTo(depth); depth > 0 && countShown(root) > most; ) openTo(--depth);
}

function open(group) {
  const path = [...ancestors(group), group];
  path.forEach((each) => (each.open = true));
  if (countShown(root) > MOST_SHOWN) groups.forEach((each) => (each.open = path.includes(each)));
}

// The arrows between the boxes that show, by the innermost group that holds both ends.
function shownArrows() {
  const [byGroup, seen] = [new Map(), new Set()];
  const shown = new Map(boxes.map((box) => [box.id, shownFor(box)]));
  const isAside = (item) => Boolean(item.aside || ancestors(item).some((group) => group.aside));
  for (const [from, to, kind, upward] of arrows) {
    const [tail, solid] = [shown.get(from), kind in kinds];
    const head = kind === "body" ? tail.bodies?.find((body) => ancestors(boxWith.get(to)).includes(body)) : shown.get(to);
    if (!head || tail === head || (kind !== "body" && !solid && (tail.children || head.children))) continue;
    if (seen.size === seen.add(`${tail.id} ${head.id} ${kind}`).size) continue;
    const group = ancestors(tail).findLast((each) => ancestors(head).includes(each));
    const sideways = isAside(tail) !== isAside(head);
    if (!byGroup.has(group)) byGroup.set(group, []);
    byGroup.get(group).push({ tail, head, kind, upward, sideways, solid: solid && !sideways });
  }
  return byGroup;
}

// The boxes that hold all the words. A number matches only whole: `a.py:1` is not in `a.py:11`.
function search(text) {
  const pattern = (word) => word.replace(/\W/g, "\\$&").replace(/^\d/, "(?<!\\d)$&").replace(/\d$/, "$&(?!\\d)");
  const words = text.toLowerCase().split(/\s+/).filter(Boolean).map((word) => new RegExp(pattern(word)));
  return words.length ? boxes.filter((box) => words.every((word) => word.test(box.text))) : [];
}
