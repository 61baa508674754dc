// Live updates. A page is changed in place, so what is open, selected or being read stays put.

const POLL_MS = 2000;
// The reader or a script sets these, and an update leaves them alone.
const READERS = new Set(["open", "tabindex", "hidden", "selected"]);

const key = (node) => node.id || `${node.nodeName} ${node.classList?.[0] ?? ""}`;
const rowsOf = (list) => [...list.querySelectorAll("tbody tr")].map((row) => row.id).join();
let pointer = null;
let isReordered = false;

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.attributes) return void (old.data = fresh.data);
  if (old.id === "list" && rowsOf(old) !== rowsOf(fresh)) return updateRows(old, fresh);
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !READERS.has(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !READERS.has(name)) old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
}

// Children are paired by their IDs, and those without one by their kind, in order.
function updateChildren(old, fresh) {
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    if (!spare.has(key(node))) spare.set(key(node), []);
    spare.get(key(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = spare.get(key(node))?.pop();
    if (twin) update(twin, node);
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving an element would lose its focus and selection, so the text before it gives way.
  let next = old.firstChild;
  for (const node of wanted) {
    while (node.attributes && node.parentNode === old && !next.attributes) next = next.nextSibling;
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

// The list of runs keeps its order until the reader asks for the new one.
function updateRows(old, fresh) {
  isReordered = true;
  for (const row of fresh.querySelectorAll("tbody tr")) {
    const twin = old.querySelector(`#${row.id}`);
    if (twin?.cells.length === row.cells.length) update(twin, row);
  }
}

// What is being read, innermost first: the selection, or what lies under the pointer or in sight.
function landmarks(region) {
  const selected = getSelection().isCollapsed ? null : getSelection().anchorNode.parentElement;
  const { left } = region.getBoundingClientRect();
  const points = [0.3, 0.33, 0.36, 0.4, 0.5].map((share) => [left + 40, innerHeight * share]);
  const under = [pointer, ...points].map((point) => point && document.elementFromPoint(...point));
  const isSticky = (each) => getComputedStyle(each.closest("aside") ?? each).position === "sticky";
  // A tall container's top says nothing of what lies far down in it.
  const tells = (each) => {
    const { top, bottom, height } = each.getBoundingClientRect();
    return bottom > 0 && top < innerHeight && (height < innerHeight || each.matches(".text"));
  };
  const fits = (each) => each && region.contains(each) && !isSticky(each) && tells(each);
  const found = [];
  let each = [selected, ...under].find(fits);
  for (; each && each !== region; each = each.parentElement) {
    found.push([each, each.getBoundingClientRect().top]);
  }
  return found;
}

function show(page) {
  const [region, fresh] = [document, page].map((each) => each.querySelector("[data-live]"));
  if (!fresh) throw new Error(page.title);
  const before = landmarks(region);
  isReordered = false;
  update(region, fresh);
  document.getElementById("reorder").hidden = !isReordered;
  const [landmark, top] = before.find(([each]) => each.isConnected) ?? [];
  if (landmark) scrollBy(0, landmark.getBoundingClientRect().top - top);
  Object.assign(document.body.dataset, page.body.dataset);
}

export function follow(afterUpdate) {
  if (!document.querySelector("[data-live]")) return;
  const { dataset } = document.body;
  const button = document.getElementById("live");
  let paused = false;
  let asked = 0;
  const say = (state) => (button.textContent = button.dataset.state = state);

  async function load(address, headers) {
    const turn = ++asked;
    const html = await (await fetch(address, { headers })).text();
    if (turn !== asked) return;
    const page = new DOMParser().parseFromString(html, "text/html");
    if (page.querySelector("[data-waiting]")) return;
    show(page);
    afterUpdate();
  }

  // The server answers when the page is whole, or soon with the parts that it has by then.
  async function complete() {
    while (dataset.partial === "true") await load(dataset.address, { accept: "text/html" });
  }

  async function catchUp() {
    await complete();
    const position = await fetch(dataset.poll);
    if (!position.ok) throw new Error(position.statusText);
    if ((await position.text()) !== dataset.position) await load(dataset.address);
  }

  async function poll() {
    if (!paused && !document.hidden) {
      const state = await catchUp().then(() => "Live", () => "Offline");
      if (!paused) say(state);
    }
    setTimeout(poll, POLL_MS);
  }

  say("Live");
  button.hidden = false;
  button.addEventListener("click", () => say((paused = !paused) ? "Paused" : "Live"));
  document.getElementById("reorder").addEventListener("click", () => location.reload());
  document.addEventListener("pointermove", (event) => (pointer = [event.clientX, event.clientY]));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-in-place]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.replaceState(null, "", link.href);
    load((dataset.address = link.href)).catch(() => say("Offline"));
  });
  complete().catch(() => say("Offline")).then(() => setTimeout(poll, POLL_MS));
}
