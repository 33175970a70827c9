// The page that is a file: every exam is inside it, and nothing can be changed.

import { App } from "./app.js";
import { byId } from "./elements.js";

const [about, ...entries] = JSON.parse(byId("data").textContent);
const examsByKey = new Map(entries.map(({ exam }) => [exam.key, exam]));

new App({
  about,
  rows: () => entries.map(({ row }) => row),
  exam: (key) => examsByKey.get(key),
  address: (path) => path,
}).start();
