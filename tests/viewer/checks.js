// Checks that run inside a plan's page. They use its `all`, and their verdict replaces the outer page.


function expect(holds, what) {
  if (!holds) throw new Error(what);
}

function run(checks) {
  addEventListener("load", () => {
    try {
      expect(all("[src], [href]").length === 0, "the page needs nothing else");
      expect(document.documentElement.scrollWidth <= innerWidth, "the page fits the screen");
      checks();
      parent.document.body.textContent = "passed";
    } catch (error) {
      parent.document.body.textContent = `failed: ${error.message}`;
    }
  });
}

// Clicks whatever is on top at the element's middle, as a mouse would.
function click(element) {
  element.scrollIntoView({ block: "center", inline: "center" });
  const { x, y, width, height } = element.getBoundingClientRect();
  document.elementFromPoint(x + width / 2, y + height / 2).dispatchEvent(new MouseEvent("click", { bubbles: true }));
}

function isInView(element) {
  const own = element.getBoundingClientRect();
  const box = element.closest(".diagram")?.getBoundingClientRect() ?? own;
  const [top, bottom] = [Math.max(box.top, 0), Math.min(box.bottom, innerHeight)];
  return own.top >= top - 1 && own.bottom <= bottom + 1 && own.left >= box.left - 1 && own.right <= box.right + 1;
}

function checkChosen(k, source) {
  const [shown, code] = ["article", ".source"].map((part) => all(part).filter((own) => own.checkVisibility()));
  expect(shown.length === 1 && shown[0].innerText.startsWith(`Kernel ${k},`), `kernel ${k} alone is shown`);
  expect(code.length === 1 && code[0].textContent === source, `kernel ${k} shows its source`);
  expect(code[0].offsetWidth >= document.querySelector("h1").offsetWidth, "the source has the full width");
  expect(all("svg .output", shown[0]).length > 0, `kernel ${k} shows its operations`);
  const parts = [...all("#flow .chosen"), shown[0].querySelector("h3"), shown[0].querySelector("p")];
  expect(parts.length > 3, `kernel ${k} has a box and arcs`);
  for (const part of parts) {
    expect(isInView(part), `kernel ${k}'s ${part.tagName} is in view, not at ${JSON.stringify(part.getBoundingClientRect())}`);
  }
}

function checkChoices(sources) {
  for (const handles of [all("svg .kernel"), all("tr button")]) {
    expect(handles.length === sources.length, "each kernel has a box and a row");
    for (let k = sources.length - 1; k >= 0; k--) {
      click(handles[k]);
      checkChosen(k, sources[k]);
    }
  }
  for (let k = 1; k < sources.length; k++) {
    scrollTo(0, 0);
    dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
    checkChosen(k, sources[k]);
  }
}

function checkArrows(arrows) {
  const drawn = all(".arc").map((arc) => [arc.dataset.from, arc.dataset.to]);
  expect(drawn.join(";") === arrows.join(";"), "the page has the arrows of the DOT graph");
  expect(all("#buffers tr").slice(1).every((row) => row.cells[0].innerText && row.cells[2].innerText), "buffers have makers");
}

function checkZoom() {
  const [svg, [whole, larger]] = [document.querySelector("#flow svg"), all("#flow button")];
  click(whole);
  const fitted = svg.getBoundingClientRect().height;
  expect(fitted <= svg.parentNode.clientHeight + 1, "the graph fits its box");
  click(larger);
  expect(svg.getBoundingClientRect().height > 1.3 * fitted, "the graph grows");
}

function checkChange(gone, came, rule) {
  const item = all("#changes li").find((item) => item.textContent.includes(rule));
  expect(/flop became .*flop/.test(item.textContent), "the change says what it saved");
  item.dispatchEvent(new Event("pointerover", { bubbles: true }));
  for (const [side, word] of [["#written", gone], ["#rewritten", came]]) {
    for (const part of ["mark", "g"]) {
      expect(all(`${side} ${part}.lit`).some((own) => own.textContent.includes(word)), `${side} marks ${word}`);
    }
  }
  expect(all("#written .input[data-change]").length === 0 && all(".legend span").length > 0, "only changes are marked");
}

function checkRules(rules) {
  expect(all("#rules code").map((name) => name.textContent).join() === rules.join(), "the rules are listed");
}

function checkBoxes() {
  for (const svg of all("svg").filter((svg) => svg.checkVisibility())) {
    const boxes = all("[data-node] rect", svg).map((rect) => rect.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    expect(boxes.every((a) => boxes.filter((b) => meet(a, b)).length === 1), "no boxes overlap");
    const fits = (text) => text.getBBox().width <= text.parentNode.querySelector("rect").getBBox().width;
    expect(all("text", svg).every(fits), "the text fits its box");
  }
}

function checkLabel(label) {
  expect(document.title === "fusemat plan" && all("img").length === 0, "the label is not markup");
  for (const place of ["#written pre", "#written svg", "#rewritten svg", "article[data-of='1'] .formulas"]) {
    expect(document.querySelector(place).textContent.includes(label), `${place} shows the label`);
  }
}
