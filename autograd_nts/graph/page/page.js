// What the reader can do: fold, select, search, and go to the slowest nodes.
const MOST_LISTED = 50;
let [selected, matches, turn] = [null, [], -1];

const titleOf = (box) => `${box.details.node} ${box.lines[0]}`;
const fusedWith = (box) => [...new Set(box.times.flatMap((time) => time.boxes))].filter((other) => other !== box);

function highlight() {
  const [matching, chosen] = [new Set(matches.map(shownFor)), selected && shownFor(selected)];
  const fused = new Set(selected ? fusedWith(selected).map(shownFor) : []);
  view.classList.toggle("searching", matches.length > 0);
  for (const [item, { shape }] of placed) {
    shape?.classList.toggle("match", matching.has(item));
    shape?.classList.toggle("selected", item === chosen);
    shape?.classList.toggle("fused", fused.has(item));
  }
  for (const { tail, head, shape } of lines) shape.classList.toggle("near", tail === chosen || head === chosen);
}

// Folds or unfolds, while the corner of `anchor` stays where it is on the screen.
function refold(change, anchor) {
  const before = onScreen(placed.get(anchor));
  change();
  draw();
  highlight();
  const after = onScreen(placed.get(shownFor(anchor)));
  pan(before.x - after.x, before.y - after.y);
  useRoom();
}

function toggle(group) {
  refold(() => (group.open ? (group.open = false) : open(group)), group);
  reveal(placed.get(shownFor(group.open ? firstOperator(group) : group)));
  placed.get(group).handle.focus({ preventScroll: true });
}

// A group's corner may be empty, so this is where the reader is taken.
const firstOperator = (item) => item.children ? firstOperator(item.children.find((child) => child.children || child.inputs.length) ?? item.children[0]) : item;

function refoldAll(levels) {
  const anchor = selected ? shownFor(selected) : central();
  const place = selected ?? firstOperator(anchor);
  refold(() => {
    openLevels(levels, MOST_SHOWN);
    if (levels) open(place.parent);
  }, anchor);
  reveal(placed.get(shownFor(place)));
  const unfinished = levels && groups.some((group) => !group.open);
  byId("found").textContent = unfinished ? "Too large to unfold at once: click a box" : "";
}

function link(parent, box, text = titleOf(box)) {
  const button = element(parent, "button", {}, text);
  button.onclick = () => visit(box);
  return button;
}

function select(box) {
  const list = byId("facts");
  [selected, byId("details").hidden] = [box, !box];
  highlight();
  if (!box) return;
  byId("name").textContent = box.lines[0];
  list.replaceChildren();
  const row = (name) => (element(list, "dt", {}, name), element(list, "dd"));
  for (const [name, text] of Object.entries(box.details))
    if (name === "role" && box.of) link(row(name), boxWith.get(box.of), text);
    else row(name).textContent = text;
  const related = { "shares with": fusedWith(box), inputs: box.inputs, consumers: box.consumers, gradients: box.gradients };
  for (const body of box.bodies) link(row("holds"), firstOperator(body), body.name);
  for (const [name, others] of Object.entries(related).filter(([, each]) => each.length)) {
    const cell = row(name);
    others.slice(0, MOST_LISTED).forEach((other) => link(cell, other));
    if (others.length > MOST_LISTED) cell.append(`and ${others.length - MOST_LISTED} more`);
  }
  reveal(placed.get(box)); // the panel has taken some of the room
}

function visit(box) {
  if (shownFor(box) !== box) open(box.parent), draw();
  select(box);
  centre(placed.get(box), Math.max(camera.scale, 1));
  useRoom();
}

function activate({ target }) {
  const item = target.closest("[tabindex]")?.item;
  if (item?.children) toggle(item);
  else select(item ?? null);
}

function listTimes() {
  byId("ranking").hidden = false;
  byId("total").textContent = `of ${duration(root.own)} in all`;
  for (const { boxes: members, seconds, calls } of times.slice(0, MOST_LISTED)) {
    const button = link(element(byId("ranks"), "li"), members[0], "");
    const names = [...members.slice(0, 3).map(titleOf), ...(members.length > 3 ? [`${members.length - 3} more`] : [])];
    const frames = ancestors(members[0]).filter((group) => group.beside || group === members[0].parent);
    button.title = `${calls} call${calls > 1 ? "s" : ""} of ${duration(seconds / calls)}`;
    button.style.background = `linear-gradient(to right, ${heat(0.45)} ${(100 * seconds) / times[0].seconds}%, transparent 0)`;
    element(element(button, "span", {}, names.join(" + ")), "small", {}, frames.map((group) => group.name).join(", "));
    element(button, "span", {}, duration(seconds));
    element(button, "span", {}, share(seconds));
  }
}

function listen() {
  canvas.addEventListener("click", (event) => dragged || activate(event));
  canvas.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === " ") event.preventDefault(), activate(event);
  });
  // Tab may move to a box that is out of sight. Under a pointer, a box must not move away.
  addEventListener("focusin", ({ target }) => {
    if (!target.item || pointers.size) return;
    const place = placed.get(target.item);
    reveal(target.item.open ? { x: place.x - place.width / 2 + 60, y: place.y - place.height / 2 + 8, width: 120, height: 16 } : place);
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && select(null));
  byId("search").addEventListener("input", ({ target }) => {
    [matches, turn] = [search(target.value), -1];
    byId("found").textContent = target.value.trim() ? `${matches.length} found` : "";
    highlight();
  });
  byId("search").addEventListener("keydown", ({ key, shiftKey }) => {
    if (key !== "Enter" || !matches.length) return;
    turn = (shiftKey ? Math.max(turn, 0) + matches.length - 1 : turn + 1) % matches.length;
    byId("found").textContent = `${turn + 1} of ${matches.length}`;
    visit(matches[turn]);
  });
  byId("close").onclick = () => select(null);
  byId("fold").onclick = () => refoldAll(0);
  byId("unfold").onclick = () => refoldAll(Infinity);
  byId("fit").onclick = () => fit();
  byId("zoom-in").onclick = KEYS["+"];
  byId("zoom-out").onclick = KEYS["-"];
}

function start() {
  if (fold === null) openLevels(Infinity, COMFORTABLE, (group) => !group.aside && !group.children[0].gathered);
  else openLevels(fold, MOST_SHOWN);
  if (times.length) listTimes();
  draw();
  listen();
  // A notebook may load the page in a frame that has no size yet.
  const sized = new ResizeObserver(() => room().width && room().height && (sized.disconnect(), fit(READABLE)));
  if (room().width && room().height) fit(READABLE);
  else sized.observe(canvas.parentNode);
}

byId("fold").hidden = byId("unfold").hidden = groups.length === 1;
if (boxes.length) start();
