// The SQL box, and a query's rows as a table.

import { ask, count, element, faint, notice, table } from "./parts.js";

function shown(value) {
  if (value === null) return element("span", { class: "null" }, "null");
  return element("span", {}, typeof value === "string" ? value : JSON.stringify(value));
}

export const quoted = (name) => name.split(".").map((part) => `"${part.replaceAll('"', '""')}"`).join(".");
export const run = (query) => ask("api/sql", { query });
export const rowsOf = ({ columns, rows }) => table(columns, rows.map((row) => row.map(shown)), "values");

export function sqlBox(text) {
  const box = element("textarea", { "aria-label": "SQL", spellcheck: "false" }, text);
  const button = element("button", {}, "Run");
  const result = element("section", { id: "result", hidden: "" });
  async function submit() {
    const started = performance.now();
    history.replaceState(null, "", `#${new URLSearchParams({ sql: box.value })}`);
    button.disabled = true;
    try {
      const answer = await run(box.value);
      const rows = `${answer.truncated ? "The first " : ""}${count(answer.rows.length)} ${answer.rows.length === 1 ? "row" : "rows"}`;
      result.replaceChildren(faint(`${rows} in ${count(performance.now() - started)} ms`), rowsOf(answer));
    } catch (error) {
      result.replaceChildren(notice(error.message));
    }
    [button.disabled, result.hidden] = [false, false];
  }
  button.addEventListener("click", submit);
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
  });
  const hint = faint("Ctrl+Enter runs it. Put hotset. or merged. before a table's name to see uncommitted records.");
  return [element("section", {}, box, element("div", { class: "actions" }, button, hint)), result];
}
