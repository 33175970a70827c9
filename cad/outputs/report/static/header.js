// The counts at the top of the page. Each is a way into the worklist.

import { byId, counted, html, present, stateWord } from "./elements.js";
import { ASSESSMENTS } from "./filters.js";

export function showHeader(rows, about, showOnly) {
  const totals = { analysed: 0, failed: 0, skipped: 0, incomplete: 0, read: 0, missed: 0, falseMarks: 0 };
  for (const row of rows) {
    for (const status of row.statuses) totals[status] += 1;
    totals[row.assessment] = (totals[row.assessment] ?? 0) + 1;
    totals.incomplete += !row.complete;
    totals.read += Boolean(row.is_read);
    totals.missed += row.missed?.length ?? 0;
    totals.falseMarks += row.false_marks?.length ?? 0;
  }
  const link = (choices, content, attributes = {}) =>
    html("button", { ...attributes, click: () => showOnly(choices) }, content);
  const stateLink = (filter, state, text) =>
    totals[state] && link({ [filter]: state }, stateWord(state, text ?? counted(totals[state], state, state)));
  document.title = byId("title").textContent = about.title;
  byId("counts").replaceChildren(
    ...present(
      html("span", {}, `${counted(rows.length, "exam")}, ${counted(totals.analysed, "image")} analysed`),
      ASSESSMENTS.map((assessment) => stateLink("assessment", assessment)),
      stateLink("status", "incomplete"),
      stateLink("status", "skipped", `${counted(totals.skipped, "file")} skipped`),
      totals.failed && link({ status: "failed" }, `✕ ${counted(totals.failed, "file")} failed`, { id: "failures" }),
      totals.read && link({ reading: "read" }, counted(totals.read, "read", "read")),
      about.hit_rule && [
        link({ errors: "with misses" }, counted(totals.missed, "miss", "misses"), {
          class: "framed",
          title: about.hit_rule,
        }),
        link({ errors: "with false marks" }, counted(totals.falseMarks, "false mark"), {
          class: "framed",
          title: about.hit_rule,
        }),
      ],
    ),
  );
}
