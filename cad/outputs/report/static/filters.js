// Which exams the worklist holds, and in what order.

import { byId, html } from "./elements.js";

export const ASSESSMENTS = ["malignant", "indeterminate", "benign", "normal"];
export const LESION_TYPES = ["mass", "distortion", "calcification"];
export const hasFailed = (row) => !row.complete && row.statuses.includes("failed");

const hasStatus = (row, choice) =>
  row.statuses.includes(choice) || choice === (row.complete ? "complete" : "incomplete");

// Each has its title, its choices, and a test of a row. `chosen` holds the choice of every filter.
export const COMMON_FILTERS = {
  status: ["Status", ["complete", "incomplete", "failed", "skipped"], hasStatus],
  assessment: ["Result", ASSESSMENTS, (row, choice) => row.assessment === choice],
  type: ["Type", LESION_TYPES, (row, choice) => row.types.includes(choice)],
};

export const ERROR_FILTER = [
  "Errors",
  ["with misses", "with false marks"],
  (row, choice, chosen) =>
    (choice === "with misses" ? row.missed : row.false_marks).some((type) => !chosen.type || type === chosen.type),
];

const compareNames = new Intl.Collator("en", { numeric: true }).compare;
const ORDERS = {
  // An exam with a failed file leads, since nothing has looked at that file.
  suspicion: (a, b) => hasFailed(b) - hasFailed(a) || b.suspicion - a.suspicion,
  name: (a, b) => compareNames(a.key, b.key),
};

export const nameMatches = (name, sought) => name.toLowerCase().includes(sought.trim().toLowerCase());

export class Filters {
  constructor(kinds, onChange) {
    this.kinds = kinds;
    this.ids = ["search", "order", ...Object.keys(kinds)];
    for (const [id, [any, choices]] of Object.entries(kinds)) {
      const options = choices.map((choice) => html("option", { value: choice }, choice));
      byId("choices").append(html("select", { id, "aria-label": any }, html("option", { value: "" }, any), options));
    }
    byId("filters").addEventListener("input", onChange);
    byId("filters").addEventListener("submit", (event) => event.preventDefault());
  }

  get chosen() {
    return Object.fromEntries(this.ids.map((id) => [id, byId(id).value]));
  }

  set chosen(choices) {
    for (const id of this.ids) {
      byId(id).value = choices[id] ?? "";
      if (byId(id).selectedIndex < 0) byId(id).selectedIndex = 0;
    }
  }

  // The exam with the key `kept` stays, whether it passes or not.
  applied(rows, kept) {
    const { chosen } = this;
    const active = Object.entries(this.kinds).filter(([id]) => chosen[id]);
    const isFound = ({ key, files }) =>
      !chosen.search || [key, ...files].some((name) => nameMatches(name, chosen.search));
    const passes = (row) => active.every(([id, [, , test]]) => test(row, chosen[id], chosen)) && isFound(row);
    byId("clear").disabled = !chosen.search && !active.length;
    for (const id of Object.keys(this.kinds)) byId(id).classList.toggle("active", Boolean(chosen[id]));
    return rows.filter((row) => row.key === kept || passes(row)).sort(ORDERS[chosen.order || "suspicion"]);
  }
}
