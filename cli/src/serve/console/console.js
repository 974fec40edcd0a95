// Chooses the page by the address, and keeps it up to date.

import { Unauthorized, ask, element, faint, section } from "./parts.js";
import { details } from "./pipeline.js";
import { card } from "./plot.js";
import { quoted, sqlBox } from "./query.js";

const REFRESH_MS = 5000;
// The details read every manifest of the pipeline's tables.
const DETAILS_MS = 30000;
const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
let visit;

function tokenForm() {
  const field = element("input", { type: "password", "aria-label": "Token", required: "" });
  const form = element("form", {}, field, element("div", { class: "actions" }, element("button", {}, "Open")));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    sessionStorage.token = field.value.trim();
    show();
  });
  return section(sessionStorage.token ? "That is not this server's token" : "This server needs its token", form);
}

// A part of the page that `make` fills, again and again, until another page is shown.
function part(make, interval) {
  const [holder, own] = [element("div", { class: "stack" }), visit];
  async function refresh() {
    try {
      if (!document.hidden || !holder.firstChild) {
        const children = await make();
        if (!holder.contains(getSelection().anchorNode) || getSelection().isCollapsed) holder.replaceChildren(...children);
        trouble.hidden = true;
      }
    } catch (error) {
      if (own !== visit) return;
      if (error instanceof Unauthorized) return main.replaceChildren(tokenForm());
      [trouble.textContent, trouble.hidden] = [error.message, false];
    }
    if (interval) setTimeout(() => own === visit && refresh(), interval);
  }
  refresh();
  return holder;
}

async function cards(isShown) {
  const pipelines = (await ask("api/pipelines")).filter(isShown);
  return pipelines.length ? pipelines.map(card) : [faint("The config has no such pipeline.")];
}

async function sqlPage(text) {
  const [first] = await ask("api/pipelines");
  return sqlBox(text || (first ? `SELECT count(*) FROM merged.${quoted(first.table)}` : "SHOW TABLES"));
}

function show() {
  const { sql, name, topic } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  visit = Symbol();
  document.querySelector("#to-sql").ariaCurrent = sql === undefined ? null : "page";
  document.querySelector("#to-pipelines").ariaCurrent = sql === undefined ? "page" : null;
  if (sql !== undefined) return main.replaceChildren(part(() => sqlPage(sql)));
  const isShown = (pipeline) => name === undefined || (pipeline.name === name && pipeline.topic === topic);
  main.replaceChildren(part(() => cards(isShown), REFRESH_MS));
  if (name !== undefined) main.append(part(() => details(name, topic), DETAILS_MS));
}

addEventListener("hashchange", show);
show();
