
// Ties the parts together.

const isOn = (id) => byId(id).getAttribute("aria-pressed") === "true";
const viewer = new Viewer((entry) => entry !== worklist.current && worklist.select(entry));
const worklist = new Worklist((entry) => {
  viewer.show(entry, isOn("single"));
  showDetails(entry, (square) => viewer.current.show(square));
});

function toggle(id) {
  byId(id).setAttribute("aria-pressed", !isOn(id));
  document.body.classList.toggle(`no-${id}`, !isOn(id));
  worklist.select(worklist.current);
}

function reset() {
  byId("brightness").value = byId("contrast").value = 0;
  changeGreys();
  viewer.fit();
}

const zoom = (factor) => viewer.current?.canvas && viewer.current.zoom(factor);
const ACTIONS = [
  ["next", ["arrowdown", "arrowright", "j"], () => worklist.step(1)],
  ["previous", ["arrowup", "arrowleft", "k"], () => worklist.step(-1)],
  ["marks", ["m"], () => toggle("marks")],
  ["truth", ["t"], () => toggle("truth")],
  ["single", ["v"], () => toggle("single")],
  ["reset", ["r"], reset],
  ["failures", [], () => worklist.showOnly("status", "failed")],
  [null, ["+", "="], () => zoom(1.4)],
  [null, ["-"], () => zoom(1 / 1.4)],
];
for (const [id, , action] of ACTIONS) byId(id)?.addEventListener("click", action);
addEventListener("keydown", (event) => {
  const { target, key } = event;
  const isTyping = target.matches("select, [type=search]") || (target.matches("[type=range]") && /Left|Right/.test(key));
  const chosen = ACTIONS.find(([, keys]) => keys.includes(key.toLowerCase()));
  if (chosen && !isTyping && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    chosen[2]();
  }
});
byId("tools").addEventListener("input", () => changeGreys());

function showHeader() {
  const total = (count) => entries.reduce((sum, entry) => sum + count(entry), 0);
  const having = (state) => total((entry) => stateOf(entry) === state);
  const link = (choice, text) => {
    const button = html("button", {}, text);
    button.addEventListener("click", () => worklist.showOnly("errors", choice));
    return button;
  };
  document.title = byId("title").textContent = about.title;
  byId("counts").append(...[...ASSESSMENTS, "skipped"].filter(having).map((state) => stateWord(state, counted(having(state), state, state))));
  byId("failures").hidden = !having("failed");
  byId("failures").textContent = `✕ ${counted(having("failed"), "file")} failed`;
  byId("truth").hidden = !hasTruth;
  if (hasTruth) {
    byId("counts").after(link("with misses", counted(total(misses), "miss", "misses")), link("with false marks", counted(total(falseMarks), "false mark")));
  }
  const isWholeImage = !about.settings;
  const driven = isWholeImage ? "likeliest class's score" : "malignancy score";
  const legend = ["Heat maps: ", stateWord("malignant", "orange"), ` raised the ${driven} and `, stateWord("benign", "blue"), " lowered it."];
  const limits = () => `Marks from a confidence of ${about.min_confidence} (calcifications ${about.min_calcification_confidence}); malignant from a score of ${twoPlaces(about.malignant_from)}. Suspicion only ranks images.`;
  const weights = `cad ${about.version}, ${about.model.name} weights ${about.model.sha256.slice(0, 12)}`;
  byId("about").append(...(isWholeImage ? [legend, weights] : [legend, limits(), weights]).map((line) => html("p", {}, line)));
}

showHeader();
worklist.filter();
