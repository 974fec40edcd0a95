// What the pages are made of. Strings only ever become text nodes, so records cannot add markup.

export function element(tag, attributes, ...children) {
  const made = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children.flat()) if (child !== null && child !== false) made.append(child);
  return made;
}

export const section = (title, ...children) => element("section", {}, element("h3", {}, title), ...children);
export const faint = (...children) => element("p", { class: "faint" }, ...children);
export const notice = (text, tone = "bad") => element("p", { class: `notice ${tone}` }, text);
export const link = (place, text) => element("a", { href: `#${new URLSearchParams(place)}` }, text);

// Each column has a `name`, and may be `numeric`.
export function table(columns, rows, kind = "") {
  const cell = (tag) => (content, index) => element(tag, { class: columns[index].numeric ? "number" : "" }, content);
  const head = element("tr", {}, columns.map(({ name }) => name).map(cell("th")));
  const body = rows.map((row) => element("tr", {}, row.map(cell("td"))));
  return element("div", { class: `grid ${kind}` }, element("table", {}, element("thead", {}, head), element("tbody", {}, body)));
}

export class Unauthorized extends Error {}

export async function ask(path, body) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${sessionStorage.token ?? ""}` };
  const reply = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (reply.status === 401) throw new Unauthorized("This server needs its token.");
  // A proxy's errors are not in the server's form.
  if (!reply.ok) throw new Error(await reply.json().then(({ error }) => error.message).catch(() => `The server answers with status ${reply.status}.`));
  // A query's numbers keep their digits, which a double may not.
  const exact = (_, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value);
  return JSON.parse(await reply.text(), body && JSON.rawJSON ? exact : undefined);
}

export const count = (number) => number.toLocaleString("en-US", { maximumFractionDigits: number < 10 ? 1 : 0 });

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds) {
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.round(seconds / length)} ${unit}`;
}

export const ago = (time) => (time === null ? "never" : `${duration(Math.max(0, Date.now() - time) / 1000)} ago`);
