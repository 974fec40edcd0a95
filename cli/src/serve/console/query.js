// The SQL box, and a query's rows as a table.

import { ask, count, counted, element, faint, notice, table } from "./parts.js";

function shown(value) {
  if (value === null) return element("span", { class: "null" }, "null");
  return element("span", {}, typeof value === "string" ? value : JSON.stringify(value));
}

export const quoted = (name) => name.split(".").map((part) => `"${part.replaceAll('"', '""')}"`).join(".");
export const run = (query) => ask("api/sql", { query });
export const rowsOf = ({ columns, rows }, kind = "values") => table(columns, rows.map((row) => row.map(shown)), kind);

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
      const summary = faint(`${counted(answer.rows.length, "row")} in ${count(Math.ceil(performance.now() - started))} ms`);
      const warning = answer.truncated ? [notice("The query has more rows than the server sends (--query-rows).", "warn")] : [];
      result.replaceChildren(...warning, summary, rowsOf(answer));
    } catch (error) {
      result.replaceChildren(notice(error.message));
    }
    [button.disabled, result.hidden] = [false, false];
  }
  button.addEventListener("click", submit);
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
  });
  const code = (text) => element("code", {}, text);
  const hint = faint("Ctrl+Enter runs it. Before a table's name, ", code("hotset."), " reads the uncommitted records, and ", code("merged."), " reads them with the table.");
  return [element("section", {}, box, element("div", { class: "actions" }, button, hint)), result];
}
