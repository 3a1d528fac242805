// Panning and zooming, by mouse, fingers and keys, and keeping something in sight.
const camera = { x: 0, y: 0, scale: 1 };
const [READABLE, EDGE] = [0.75, 16];
const room = () => canvas.getBoundingClientRect();
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const closedPlaces = () => [...placed.values()].filter(({ item }) => !item.open);

function moveCamera(changes) {
  const { x, y, scale } = Object.assign(camera, changes);
  view.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
}

const pan = (dx, dy) => moveCamera({ x: camera.x + dx, y: camera.y + dy });

function zoom(factor, x = room().width / 2, y = room().height / 2) {
  const scale = clamp(camera.scale * factor, 0.005, 6);
  const ratio = scale / camera.scale;
  moveCamera({ x: x + (camera.x - x) * ratio, y: y + (camera.y - y) * ratio, scale });
}

function centre({ x, y }, scale = camera.scale) {
  moveCamera({ x: room().width / 2 - x * scale, y: room().height / 2 - y * scale, scale });
}

function onScreen({ x, y, width, height }) {
  const { scale } = camera;
  return new DOMRect(camera.x + (x - width / 2) * scale, camera.y + (y - height / 2) * scale, width * scale, height * scale);
}

// Pans as little as brings a place into sight. Of one that is too large, the start shows.
function reveal(place) {
  const [box, { width, height }] = [onScreen(place), room()];
  const shift = (start, end, length) => Math.max(EDGE - start, Math.min(0, length - EDGE - end));
  pan(shift(box.left, box.right, width), shift(box.top, box.bottom, height));
}

// Pans so that no room stays empty on one side while the graph is cut off on the other.
function useRoom() {
  const [box, { width, height }] = [onScreen(placed.get(root)), room()];
  const shift = (start, end, length) => clamp(0, Math.min(-start, length - end), Math.max(-start, length - end));
  pan(shift(box.left, box.right, width), shift(box.top, box.bottom, height));
}

// The box nearest to the middle of the view.
function central() {
  const { width, height } = room();
  const [x, y] = [(width / 2 - camera.x) / camera.scale, (height / 2 - camera.y) / camera.scale];
  const distance = (place) => Math.hypot(place.x - x, place.y - y);
  return closedPlaces().reduce((best, each) => (distance(each) < distance(best) ? each : best)).item;
}

// Shows the whole graph; or its beginning, if it would then be smaller than `least`.
function fit(least = 0) {
  const [whole, { width, height }] = [placed.get(root), room()];
  const fitting = Math.min(1.4, (width - EDGE) / whole.width, (height - EDGE) / whole.height);
  centre(whole, Math.max(fitting, least, 0.005));
  if (camera.scale <= fitting) return;
  const isModel = (box) => box.kind === "forward" && !box.frames.includes("optimizer");
  const first = boxes.find((box) => isModel(box) && shownFor(box) === box) ?? boxes.find(isModel) ?? boxes[0];
  const start = placed.get(shownFor(first));
  centre(start);
  useRoom();
}

const within = ({ clientX, clientY }) => ({ x: clientX - room().left, y: clientY - room().top });

// A pinch on a touchpad arrives as a wheel with Ctrl held, in small steps.
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const [pixels, { x, y }] = [event.deltaY * (event.deltaMode ? 30 : 1), within(event)];
  zoom(Math.exp(event.ctrlKey ? -clamp(pixels, -30, 30) / 100 : -pixels / 400), x, y);
});

const pointers = new Map(); // where each finger, or the mouse, was last seen while down
let dragged = false;

// The middle of the pointers, and how far the first two are apart.
function grip() {
  const [a, b = a] = pointers.values();
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, spread: Math.hypot(a.x - b.x, a.y - b.y) };
}

canvas.addEventListener("pointerdown", (event) => {
  if (event.isPrimary) pointers.clear();
  if (event.button === 0) pointers.set(event.pointerId, within(event));
  dragged = pointers.size > 1;
});
addEventListener("pointermove", (event) => {
  if (!event.buttons) pointers.delete(event.pointerId); // it was let go outside the frame
  if (!pointers.has(event.pointerId)) return;
  const [before, now] = [grip(), within(event)];
  dragged ||= Math.hypot(now.x - before.x, now.y - before.y) > 4;
  if (!dragged) return;
  pointers.set(event.pointerId, now);
  const after = grip();
  pan(after.x - before.x, after.y - before.y);
  if (before.spread && after.spread) zoom(after.spread / before.spread, after.x, after.y);
});
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => pointers.delete(event.pointerId));

const KEYS = {
  "+": () => zoom(1.3),
  "=": () => zoom(1.3),
  "-": () => zoom(1 / 1.3),
  ArrowLeft: () => pan(60, 0),
  ArrowRight: () => pan(-60, 0),
  ArrowUp: () => pan(0, 60),
  ArrowDown: () => pan(0, -60),
};
addEventListener("keydown", (event) => {
  if (!(event.key in KEYS) || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, aside")) return;
  event.preventDefault();
  KEYS[event.key]();
});
