// One pipeline in detail: its offsets, its tables' health and schemas, dead letters and rescued fields.

import { ago, ask, count, counted, element, faint, link, notice, section, size, table } from "./parts.js";
import { quoted, rowsOf, run } from "./query.js";

const text = (name) => ({ name });
const numbers = (...names) => names.map((name) => ({ name, numeric: true }));

function progress(status) {
  const holes = status.partitions.filter((partition) => partition.holes !== "");
  const facts = {
    "Last commit": ago(status.last_commit),
    "Complete up to": status.watermark === null ? "unknown" : ago(status.watermark),
    "Last compaction": ago(status.last_maintenance),
    "Pending rows": count(status.pending.rows),
    "Partitions read": count(status.partitions.length),
    "Partitions with holes": holes.map((partition) => partition.partition).join(", ") || "none",
  };
  const fact = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  return section("Progress", element("dl", {}, Object.entries(facts).map(fact)));
}

function tablesOf(status) {
  const derived = Object.entries(status.derived);
  const letters = [[status.table, status], ...derived].map(([name, of]) => [`${name}_dead_letters`, of.dead_letters]);
  const rows = [[status.table, status.main], ...Object.entries(status.routed), ...derived.map(([name, of]) => [name, of.table])];
  return [rows, letters].map((tables) => tables.filter(([, health]) => health !== null));
}

function health(tables) {
  const columns = [text("Table"), ...numbers("Rows", "Size", "Data files", "Small files", "Delete files", "Manifests", "Snapshots"), text("Partitioned by")];
  const row = ([name, of]) => [
    link({ sql: `SELECT * FROM ${quoted(name)} LIMIT 100` }, name),
    count(of.rows),
    size(of.bytes),
    ...[of.data_files, of.small_files, of.delete_files, of.manifests, of.snapshots].map(count),
    of.partitioned_by.join(", ") || "–",
  ];
  const caveat = tables.some(([, of]) => of.delete_files) && faint("Rows include those that delete files remove.");
  return section("Tables", tables.length ? table(columns, tables.map(row), "brief") : faint("None has been created yet."), caveat);
}

function schemas(histories) {
  const versions = Object.entries(histories).flatMap(([name, versions]) => versions.toReversed().map((version) => [name, version]));
  const row = ([name, { id, since, changes }]) => [name, String(id), since === null ? "–" : ago(since), changes.join("\n")];
  const columns = [text("Table"), ...numbers("Schema"), text("First snapshot"), text("Changes")];
  return section("Schema history", versions.length ? table(columns, versions.map(row), "brief") : faint("No table has been created yet."));
}

function rescued({ table: name, rescued: { rows, sampled_rows: sampled, fields } }) {
  if (!rows) return section("Rescued fields", faint("No row has a rescued value."));
  const commonest = Object.entries(fields).sort(([, left], [, right]) => right - left);
  const all = link({ sql: `SELECT * FROM ${quoted(name)} WHERE _rescued IS NOT NULL LIMIT 100` }, counted(rows, "row"));
  return section(
    "Rescued fields",
    faint("Values that fit no column, in ", all, sampled < rows ? `. These counts are from the newest ${count(sampled)}.` : "."),
    table([text("Path"), ...numbers("Rows")], commonest.map(([path, times]) => [path, count(times)])),
  );
}

// By table, with the version that they are of: a query is too dear to repeat at each refresh.
const newestLetters = new Map();

async function deadLetters([name, { metadata_location: version }]) {
  const title = `Newest dead letters in ${name}`;
  if (newestLetters.get(name)?.version !== version) {
    const query = `SELECT _kafka_timestamp AS "Time", _kafka_partition AS "Partition", _kafka_offset AS "Offset", error AS "Error",
      left(coalesce(TRY_CAST(value AS VARCHAR), encode(value, 'hex')), 500) AS "Value"
      FROM ${quoted(name)} ORDER BY _kafka_timestamp DESC NULLS LAST, _kafka_offset DESC LIMIT 20`;
    try {
      newestLetters.set(name, { version, answer: await run(query) });
    } catch (error) {
      return section(title, notice(error.message));
    }
  }
  return section(title, rowsOf(newestLetters.get(name).answer, "letters"));
}

export async function details(name, topic) {
  const { status, schemas: histories } = await ask(`api/pipeline?${new URLSearchParams({ name, topic })}`);
  const [tables, letters] = tablesOf(status);
  const newest = await Promise.all(letters.map(deadLetters));
  return [
    progress(status),
    health([...tables, ...letters]),
    ...(newest.length ? newest : [section("Dead letters", faint("None."))]),
    element("div", { class: "pair" }, rescued(status), schemas(histories)),
  ];
}
