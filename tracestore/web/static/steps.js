// Keys that move through a transcript. Its outline lists every step and error, on any page.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const stepOf = (line) => Number(line.dataset.step);
const heading = (step) => document.getElementById(`step-${step}`);
const TOP = 40;

// Near a page's end a step cannot reach the top, so the one last gone to counts until a scroll.
let arrived = NaN;
// Firefox may move the page by a pixel after it has scrolled.
const isUnmoved = () => Math.abs(scrollY - arrived) < 2;

function current() {
  const target = isUnmoved() && document.getElementById(location.hash.slice(1));
  const isPassed = (each) =>
    target
      ? !(each.compareDocumentPosition(target) & Node.DOCUMENT_POSITION_PRECEDING)
      : each.getBoundingClientRect().top <= TOP;
  const headings = all("#transcript > .step");
  const number = (each) => Number(each?.id.slice("step-".length) ?? 1);
  const passed = headings.findLast(isPassed);
  return passed ? number(passed) : number(headings[0]) - 1;
}

function go(address) {
  if (!address) return;
  if (!address.startsWith("#")) return location.assign(address);
  location.replace(address);
  settle();
}

function settle() {
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
  arrived = scrollY;
  mark();
}

function toStep(direction) {
  const here = current();
  const beyond = all("#outline [data-step]").filter((line) => (stepOf(line) - here) * direction > 0);
  go(beyond.at(direction > 0 ? 0 : -1)?.firstElementChild.getAttribute("href"));
}

// After the last error comes the first again.
function toError(direction) {
  const errors = all("#outline [data-errors]").flatMap((line) =>
    line.dataset.errors.trim().split(" ").map((address) => ({ address, step: stepOf(line) })),
  );
  if (direction < 0) errors.reverse();
  const at = isUnmoved() ? errors.findIndex((e) => e.address === location.hash) : -1;
  const here = current();
  const ahead = ({ step }) => (direction > 0 ? step >= here : step < here);
  go(((at >= 0 ? errors[at + 1] : errors.find(ahead)) ?? errors[0])?.address);
}

function unfold() {
  const folds = [];
  let each = heading(current()) ?? document.querySelector("#transcript > h2");
  while ((each = each.nextElementSibling) && !each.matches(".step")) {
    folds.push(...all("details", each));
  }
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
}

export function mark() {
  const line = document.querySelector(`#outline [data-step="${current()}"]`);
  if (line?.firstElementChild.ariaCurrent) return;
  document.querySelector("#outline [aria-current]")?.removeAttribute("aria-current");
  if (!line) return;
  line.firstElementChild.ariaCurrent = "step";
  const list = line.parentElement;
  const offset = line.offsetTop - list.scrollTop;
  if (offset < 0 || offset > list.clientHeight - line.offsetHeight) {
    list.scrollTop = line.offsetTop - list.clientHeight / 2;
  }
}

const KEYS = {
  j: () => toStep(1),
  k: () => toStep(-1),
  e: () => toError(1),
  E: () => toError(-1),
  o: unfold,
};

export function followSteps() {
  if (!document.getElementById("transcript")) return;
  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input, select");
    if (!(typing || event.altKey || event.ctrlKey || event.metaKey)) KEYS[event.key]?.();
  });
  document.addEventListener("click", (event) => {
    if (!event.target.matches("[data-next-error]")) return;
    event.preventDefault();
    toError(1);
  });
  addEventListener("scroll", mark, { passive: true });
  addEventListener("hashchange", settle);
  // After a reload, or the Back button, the browser restores the reader's own place.
  if (performance.getEntriesByType("navigation")[0]?.type !== "navigate") return mark();
  const asked = new URLSearchParams(location.search).get("step");
  if (!location.hash && heading(asked)) go(`#step-${asked}`);
  else settle();
}
