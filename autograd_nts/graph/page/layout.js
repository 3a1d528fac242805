// Places boxes and routes arrows, with the forward pass running down.
//
// A node, its parameters and its gradients make one row, which dagre places as a whole. An open
// group is laid out by itself, and is then one row of its parent. In every row x = 0 is the gap
// between the forward pass and the gradients, so both passes form columns.
const [GAP, MARGIN, CAPTION] = [22, 12, 12];
const LEAST_WIDTH = { input: 96, forward: 96, gradient: 150, higher: 150 };
const LANE = (GAP + LEAST_WIDTH.gradient) / 2; // the middle of the gradients' column
const isGradient = (kind) => kind === "gradient" || kind === "higher";

// The items of a group, in rows. Each row has `places`, relative to its own origin.
function rowsOf(group, sizeOf, arrowsIn) {
  const [siblings, members] = [new Map(group.children.map((item) => [item.id, item])), new Map()];
  for (const item of group.children) {
    const near = siblings.get(item.sums) ?? item;
    const next = siblings.get(near.beside) ?? near;
    const first = siblings.get(next.beside) ?? next; // a gradient may be the one to show a body
    members.set(first, [...(members.get(first) ?? []), item]);
  }
  return [...members].map(([first, items]) => {
    if (first.children) return rowOfGroup(first, sizeOf, arrowsIn);
    const bodies = items.filter((item) => item.children);
    const rank = (item) => item.sums ? 3 + 1 / (1 + items.indexOf(item)) : isGradient(item.kind) ? 2 : item === first ? 1 : 0;
    let edge = 0;
    const places = items
      .filter((item) => !item.children)
      .sort((a, b) => rank(a) - rank(b))
      .map((item) => {
        const size = sizeOf(item, item.sums && item !== first ? 0 : LEAST_WIDTH[item.kind] ?? 0);
        edge += size.width + GAP;
        return { item, x: edge - GAP - size.width / 2, y: 0, ...size };
      });
    const gradient = places.find(({ item }) => isGradient(item.kind));
    let gap = (gradient ? gradient.x - gradient.width / 2 : edge) - GAP / 2;
    if (first.kind === "number" && isGradient(first.consumers[0]?.kind)) gap = places[0].x - LANE;
    places.forEach((place) => (place.x -= gap));
    const row = { places, routes: [] };
    bodies.reduce((left, body) => addBody(row, left, rowOfGroup(body, sizeOf, arrowsIn)), edge - gap + GAP);
    return row;
  });
}

const rowOfGroup = (group, sizeOf, arrowsIn) =>
  group.open ? layOutGroup(group, sizeOf, arrowsIn) : { places: [{ item: group, x: 0, y: 0, ...sizeOf(group) }], routes: [] };

// A body hangs at the end of its node's row. Gives where the next one starts.
function addBody(row, left, body) {
  const [frame] = body.places;
  shift(body, left + frame.width / 2 - frame.x, (frame.height - row.places[0].height) / 2 - frame.y);
  row.places.push(...body.places);
  row.routes.push(...body.routes);
  return left + frame.width + GAP;
}

function extent(points, axis, size) {
  const ends = points.flatMap((each) => [-1, 1].map((side) => each[axis] + (side * (each[size] ?? 0)) / 2));
  return [Math.min(...ends), Math.max(...ends)];
}

function shift({ places, routes }, x, y) {
  for (const each of [...places, ...routes.flatMap((route) => route.bends)])
    Object.assign(each, { x: each.x + x, y: each.y + y });
}

// The places of a group's frame and of all that shows in it, and the routes of its arrows.
function layOutGroup(group, sizeOf, arrowsIn) {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ nodesep: 16, ranksep: 32, edgesep: 14 });
  const [everyRow, rowOf, routes] = [rowsOf(group, sizeOf, arrowsIn), new Map(), []];
  const [rows, aside] = [false, true].map((wanted) => everyRow.filter(({ places }) => Boolean(places[0].item.aside) === wanted));
  rows.forEach((row, number) => {
    const { places } = row;
    const [[left, right], [top, bottom]] = [extent(places, "x", "width"), extent(places, "y", "height")];
    shift(row, 0, -(top + bottom) / 2);
    graph.setNode(number, { width: 2 * Math.max(-left, right), height: bottom - top });
    places.forEach(({ item }) => rowOf.set(item, number));
  });
  for (const arrow of arrowsIn.get(group) ?? []) {
    const route = { ...arrow, bends: [] };
    const ends = [rowOf.get(arrow.tail), rowOf.get(arrow.head)];
    routes.push(route);
    if (ends[0] === ends[1] || !arrow.solid || group.aside) continue;
    if (arrow.upward) ends.reverse();
    if (!graph.hasEdge(...ends)) graph.setEdge(...ends, { weight: 1 });
    route.edge = graph.edge(...ends);
  }
  if (group.aside) rows.slice(1).forEach((_, number) => graph.setEdge(number, number + 1, {})); // one column
  if (rows.length) dagre.layout(graph);
  rows.forEach((row, number) => shift(row, graph.node(number).x, graph.node(number).y));
  const tallest = new Map(); // by the middle of each rank: a long arrow must clear all of it
  for (const { y, height } of graph.nodes().map((number) => graph.node(number)))
    tallest.set(y, Math.max(height, tallest.get(y) ?? 0));
  for (const route of routes.filter(({ edge }) => edge?.points.length > 3)) {
    const lane = isGradient(route.kind) ? 4 : -4; // both passes share a route
    route.bends = route.edge.points
      .slice(2, -2)
      .filter(({ y }) => tallest.has(y))
      .flatMap(({ x, y }) => [-1, 1].map((side) => ({ x: x + lane, y: y + (side * tallest.get(y)) / 2 })));
    if (route.upward) route.bends.reverse();
  }
  for (const row of aside) {
    const [flow, own] = [[...rows.flatMap((each) => each.places), ...routes.flatMap((route) => route.bends)], row.places];
    shift(row, extent(flow, "x", "width")[1] - extent(own, "x", "width")[0] + 3 * GAP, extent(flow, "y", "height")[0] - extent(own, "y", "height")[0]);
  }
  const all = {
    places: [...rows, ...aside].flatMap((row) => row.places),
    routes: [...routes, ...everyRow.flatMap((row) => row.routes)],
  };
  const points = [...all.places, ...all.routes.flatMap((route) => route.bends)];
  const [[left, right], [top, bottom]] = [extent(points, "x", "width"), extent(points, "y", "height")];
  const [[dx, dy], caption] = [across ? [CAPTION, 0] : [0, CAPTION], sizeOf(group, 0)];
  const frame = { item: group, x: (left + right - dx) / 2, y: (top + bottom - dy) / 2 };
  frame.width = Math.max(right - left + 2 * MARGIN + dx, caption.width);
  frame.height = Math.max(bottom - top + 2 * MARGIN + dy, caption.height);
  all.places.unshift(frame);
  shift(all, -(graph.node(0)?.x ?? 0), -frame.y);
  return all;
}

// Where an arrow leaves one box and meets the other, with the bends between.
function pointsOf({ kind, bends, sideways }, tail, head) {
  const side = (place, towards) => ({ x: place.x + (Math.sign(towards.x - place.x) * place.width) / 2, y: place.y, sideways });
  if (kind === "body") {
    const [from, to] = [{ x: tail.x + 24, y: tail.y - tail.height / 2 }, { x: head.x - head.width / 2 + 24, y: head.y - head.height / 2 }];
    return [from, { x: from.x, y: Math.min(from.y, to.y) - 16, over: true }, to];
  }
  if (sideways) return [side(tail, head), side(head, tail)];
  const lane = (place) => place.x + (place.item.children ? (isGradient(kind) ? LANE : -(GAP + LEAST_WIDTH.forward) / 2) : 0);
  const abreast = Math.abs(tail.y - head.y) < 1;
  if (abreast && Math.abs(tail.x - head.x) > (tail.width + head.width) / 2 + GAP + 1) {
    const [from, to] = [tail, head].map(({ x, y, height }, i) => ({ x: x + (i ? 16 * Math.sign(tail.x - x) : 0), y: y - height / 2 }));
    return [from, { x: (from.x + to.x) / 2, y: Math.min(from.y, to.y) - 12, over: true }, to];
  }
  const end = (place, towards) =>
    abreast ? side(place, towards) : { x: lane(place), y: place.y + (Math.sign(towards.y - place.y) * place.height) / 2 };
  return [end(tail, head), ...bends, end(head, tail)];
}
