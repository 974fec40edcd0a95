// Chooses the page by the address, and keeps it up to date.

import { Unauthorized, ask, element, faint, notice, section } from "./parts.js";
import { details } from "./pipeline.js";
import { card } from "./plot.js";
import { quoted, sqlBox } from "./query.js";

const REFRESH_MS = 5000;
// The details read every manifest of the pipeline's tables.
const DETAILS_MS = 30000;
const main = document.querySelector("main");
let visit;

function askForToken() {
  // A header cannot hold other characters, so every request would fail before it was sent.
  const field = element("input", { type: "password", "aria-label": "Token", autocomplete: "off", required: "", pattern: "[ -~]+" });
  const form = element("form", { class: "actions" }, field, element("button", {}, "Open"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    sessionStorage.token = field.value.trim();
    show();
  });
  const hint = sessionStorage.token ? notice("That is not this server's token.") : faint("It is the one that the server was started with, in ", element("code", {}, "FRAZIL_TOKEN"), ".");
  visit = Symbol();
  main.replaceChildren(element("div", { class: "token" }, section("This server needs its token", hint, form)));
  field.focus();
}

// Without disturbing someone who is selecting text or has scrolled a table.
function refill(holder, children) {
  if (holder.contains(getSelection().anchorNode) && !getSelection().isCollapsed) return;
  const grids = () => [...holder.querySelectorAll(".grid")];
  const places = grids().map((grid) => ({ left: grid.scrollLeft, top: grid.scrollTop }));
  holder.replaceChildren(...children);
  grids().forEach((grid, index) => grid.scrollTo(places[index]));
}

// A part of the page that `make` fills, again and again, until another page is shown.
function part(make, interval) {
  const [holder, own] = [element("div", { class: "stack" }, faint("Loading…")), visit];
  const trouble = element("p", { class: "notice bad", role: "alert", hidden: "" });
  let isFilled = false;
  async function refresh() {
    try {
      if (!document.hidden || !isFilled) {
        refill(holder, await make());
        [isFilled, trouble.hidden] = [true, true];
      }
    } catch (error) {
      if (own !== visit) return;
      if (error instanceof Unauthorized) return askForToken();
      if (!isFilled) holder.replaceChildren();
      trouble.textContent = isFilled ? `${error.message}\nWhat follows is out of date.` : error.message;
      trouble.hidden = false;
    }
    if (interval) setTimeout(() => own === visit && refresh(), interval);
  }
  refresh();
  return element("div", { class: "stack" }, trouble, holder);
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
  document.title = `${sql === undefined ? (name ?? "Pipelines") : "SQL"} · Frazil`;
  document.querySelector("#to-sql").ariaCurrent = sql === undefined ? null : "page";
  document.querySelector("#to-pipelines").ariaCurrent = sql === undefined ? "page" : null;
  if (sql !== undefined) return main.replaceChildren(part(() => sqlPage(sql)));
  const isShown = (pipeline) => name === undefined || (pipeline.name === name && pipeline.topic === topic);
  main.replaceChildren(part(() => cards(isShown), REFRESH_MS));
  if (name !== undefined) main.append(part(() => details(name, topic), DETAILS_MS));
}

addEventListener("hashchange", show);
show();
