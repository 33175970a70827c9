// Says whether the last edit is saved, and whether the server is there.

import { byId, html } from "../../outputs/report/static/elements.js";

export function tell(text, kind = "") {
  Object.assign(byId("status-line"), { textContent: text, title: text, className: kind });
}

// Tells whether the server is lost. Without an error, it is back.
export function showConnection(error) {
  const isLost = error?.status === 0 || error?.status === 401;
  const advice =
    error?.status === 401
      ? "The server was started again: open the new address that it printed."
      : "The server is gone. Nothing can be saved until it is back.";
  byId("lost")?.remove();
  if (isLost) byId("signs").append(html("p", { id: "lost", role: "alert" }, advice));
  return isLost;
}

export function showProblem(error) {
  if (!showConnection(error)) tell(`Problem: ${error.message}`, "problem");
}
