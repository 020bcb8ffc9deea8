const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const kernels = all("article").length;
let chosen = 0;

// Scales a picture so that `part`, in its own units, fills its box, but never enlarges it.
function fit(svg, part = svg.viewBox.baseVal) {
  const [box, whole] = [svg.parentNode, svg.viewBox.baseVal];
  const room = parseFloat(getComputedStyle(box).maxHeight) - 4;
  const scale = Math.min(1, (box.offsetWidth - 20) / whole.width, room / (part.height + 8));
  resize(svg, scale);
  box.scrollTop = (part.y + part.height / 2 - whole.y) * scale - box.clientHeight / 2;
}

function resize(svg, scale) {
  svg.setAttribute("width", svg.viewBox.baseVal.width * scale);
  svg.setAttribute("height", svg.viewBox.baseVal.height * scale);
}

function choose(kernel) {
  chosen = kernel;
  for (const part of all("[data-of]")) part.hidden = part.dataset.of !== `${kernel}`;
  for (const handle of all("[data-kernel]")) handle.classList.toggle("chosen", handle.dataset.kernel === `${kernel}`);
  const node = document.querySelector("#flow g.chosen")?.dataset.node;
  for (const arc of all(".arc")) arc.classList.toggle("chosen", [arc.dataset.from, arc.dataset.to].includes(node));
  all("article:not([hidden]) svg").forEach((svg) => fit(svg));
}

// Brings the kernel's box, its arcs and their other ends into view, beside its details.
function show(kernel) {
  choose(kernel);
  const ends = all(".arc.chosen").flatMap((arc) => [arc.dataset.from, arc.dataset.to]);
  const boxes = all("#flow [data-node]").filter((box) => box.matches(".chosen") || ends.includes(box.dataset.node));
  const tops = boxes.map((box) => box.transform.baseVal[0].matrix.f);
  const y = Math.min(...tops);
  fit(document.querySelector("#flow svg"), { y, height: Math.max(...tops) - y + boxes[0].getBBox().height });
  document.querySelector("#stage").scrollIntoView();
}

function highlight(event) {
  const change = event.target.closest?.("[data-change]")?.dataset.change;
  for (const part of all("[data-change]")) part.classList.toggle("lit", part.dataset.change === change);
}

addEventListener("click", (event) => {
  const [handle, zoom] = [event.target.closest("[data-kernel]"), Number(event.target.dataset.zoom)];
  const svg = event.target.closest("figure")?.querySelector("svg");
  if (handle) show(Number(handle.dataset.kernel));
  else if (zoom === 0) fit(svg);
  else if (zoom) resize(svg, (zoom * svg.width.baseVal.value) / svg.viewBox.baseVal.width);
});
addEventListener("keydown", (event) => {
  const next = chosen + { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (next >= 0 && next < kernels && !event.altKey) show(next);
});
for (const type of ["pointerover", "focusin"]) addEventListener(type, highlight);
choose(0);
all(".pair svg").forEach((svg) => fit(svg));
fit(document.querySelector("#flow svg"), { y: 0, height: 0 });
