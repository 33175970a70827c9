// Gets the exams from the server, as the page that is a file gets them from itself.

import { blindedExam, blindedRow } from "./blind.js";

// `status` is 0 if the server did not answer.
class ServerError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const PATIENCE_MS = 30_000;
const token = new URLSearchParams(location.search).get("token") ?? "";

export class ServedSource {
  constructor(about, onProblem) {
    Object.assign(this, { about, onProblem, isBlind: about.blind, revisions: {}, saving: Promise.resolve() });
  }

  address(path, query = {}) {
    return `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams({ ...query, token })}`;
  }

  async ask(path, query, body) {
    const sending = body && {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    };
    let response;
    try {
      response = await fetch(this.address(path, query), { ...sending, signal: AbortSignal.timeout(PATIENCE_MS) });
    } catch {
      throw new ServerError("the server does not answer", 0);
    }
    const answer = await response.json().catch(() => undefined);
    if (response.ok && answer !== undefined) return answer;
    throw new ServerError(answer?.detail ?? `the server's answer was broken (${response.status})`, response.status);
  }

  // Fetches what has changed since the last call, and tells whether anything had.
  async catchUp() {
    const [before, now] = [this.revisions, await this.ask("api/revisions")];
    const hasResults = now.results !== before.results;
    if (!hasResults && now.edits === before.edits) return false;
    const [rows, read] = await Promise.all([hasResults ? this.ask("api/rows") : this.allRows, this.ask("api/read")]);
    Object.assign(this, { allRows: rows, readKeys: new Set(read), revisions: now });
    return true;
  }

  rows() {
    for (const row of this.allRows) row.is_read = this.readKeys.has(row.key);
    return this.isBlind ? this.allRows.map(blindedRow) : this.allRows;
  }

  shown(exam) {
    return this.isBlind && !exam.read ? blindedExam(exam) : exam;
  }

  // An exam that cannot be had is null: the one before must not stay in its place.
  async exam(key) {
    await this.saving;
    try {
      return this.shown(await this.ask("api/exam", { key }));
    } catch (error) {
      this.onProblem(error);
      return null;
    }
  }
}
