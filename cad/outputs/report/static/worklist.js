
// The worklist draws only the rows in view, so its length costs nothing.

const ROW_HEIGHT = 52;
const ASSESSMENTS = ["malignant", "indeterminate", "benign", "normal"];
const FILTERS = {
  status: ["Any status", ["analysed", "failed", "skipped"], (entry, status) => entry.status === status],
  assessment: ["Any result", ASSESSMENTS, (entry, assessment) => entry.assessment === assessment],
  type: [
    "Any type",
    ["mass", "calcification", "distortion"],
    (entry, type) => [...entry.findings, ...(entry.truth ?? [])].some((mark) => mark.type === type),
  ],
  ...(hasTruth && {
    errors: [
      "Errors or not",
      ["with misses", "with false marks"],
      (entry, kind) => (kind === "with misses" ? misses(entry) : falseMarks(entry)) > 0,
    ],
  }),
};

// Failures lead, since nobody has looked at them. Skipped files close the list.
function suspicion(entry) {
  if (entry.status !== "analysed") return entry.status === "failed" ? 2 : -1;
  return entry.malignancy ?? Math.max(0, ...entry.findings.map((finding) => finding.confidence ?? 1));
}

class Worklist {
  constructor(onSelect) {
    this.onSelect = onSelect;
    for (const [id, [any, choices, passes]] of Object.entries(FILTERS)) {
      const options = choices.map((choice) => {
        const count = entries.filter((entry) => passes(entry, choice)).length;
        return html("option", { value: choice }, `${choice} (${count.toLocaleString("en")})`);
      });
      byId("filters").append(html("select", { id, "aria-label": id }, html("option", { value: "" }, any), options));
    }
    byId("filters").addEventListener("input", () => this.filter());
    byId("filters").addEventListener("submit", (event) => event.preventDefault());
    // Otherwise the arrow keys would go on changing the filter.
    byId("filters").addEventListener("change", (event) => event.target.blur());
    byId("scroller").addEventListener("scroll", () => this.draw());
    addEventListener("resize", () => this.draw());
  }

  showOnly(id, choice) {
    byId("filters").reset();
    byId(id).value = choice;
    this.filter();
  }

  filter() {
    const sought = byId("search").value.toLowerCase();
    const tests = Object.entries(FILTERS).map(([id, [, , passes]]) => [byId(id).value, passes]);
    this.listed = entries.filter(
      (entry) =>
        entry.source.toLowerCase().includes(sought) && tests.every(([choice, passes]) => !choice || passes(entry, choice)),
    );
    const byName = new Intl.Collator("en", { numeric: true }).compare;
    const orders = { name: (a, b) => byName(a.source, b.source), suspicion: (a, b) => suspicion(b) - suspicion(a) };
    this.listed.sort(orders[byId("order").value]);
    byId("shown").textContent = `${this.listed.length.toLocaleString("en")} of ${counted(entries.length, "file")}`;
    byId("rows").style.height = `${this.listed.length * ROW_HEIGHT}px`;
    this.select(this.listed[0]);
  }

  step(by) {
    if (this.listed.length) this.select(this.listed[Math.min(Math.max(this.place + by, 0), this.listed.length - 1)]);
  }

  // Another view of the case may be filtered out. The place in the list then stays.
  select(entry) {
    const place = this.listed.indexOf(entry);
    if (place >= 0) {
      const scroller = byId("scroller");
      const lowest = (place + 1) * ROW_HEIGHT - scroller.clientHeight;
      scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), place * ROW_HEIGHT);
      this.place = place;
    }
    this.current = entry;
    this.draw();
    this.onSelect(entry);
  }

  draw() {
    const { scrollTop, clientHeight } = byId("scroller");
    const first = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - 5, 0);
    const inView = this.listed.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 10);
    byId("rows").replaceChildren(...inView.map((entry, index) => this.row(entry, first + index)));
  }

  row(entry, place) {
    const errors = [
      misses(entry) && `${misses(entry)} missed`,
      falseMarks(entry) && `${falseMarks(entry)} false`,
    ].filter((text) => text);
    const found = entry.findings.length ? counted(entry.findings.length, "finding") : "";
    const summary = errors.length
      ? errors.map((text) => html("span", { class: "tag error" }, text))
      : (entry.reason ?? [viewName(entry), found].filter((text) => text).join(" · "));
    const isScored = entry.malignancy !== null;
    const row = html(
      "div",
      { class: `row ${stateOf(entry)}`, role: "option", "aria-selected": entry === this.current, style: `top: ${place * ROW_HEIGHT}px` },
      html("span", { class: "name" }, fileName(entry)),
      html("span", { class: "score" }, isScored && twoPlaces(entry.malignancy)),
      html("span", { class: "summary" }, stateWord(stateOf(entry), entry.classification?.label), summary),
      isScored && html("span", { class: "bar", style: `--share: ${100 * entry.malignancy}%` }),
    );
    row.addEventListener("click", () => this.select(entry));
    return row;
  }
}
