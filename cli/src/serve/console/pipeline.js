// One pipeline in detail: its offsets, its tables' health and schemas, dead letters and rescued fields.

import { ago, ask, count, element, faint, link, notice, section, size, table } from "./parts.js";
import { quoted, rowsOf, run } from "./query.js";

const text = (name) => ({ name });
const numbers = (...names) => names.map((name) => ({ name, numeric: true }));

function progress(status) {
  const holes = status.partitions.filter((partition) => partition.holes !== "");
  const facts = {
    "Last commit": ago(status.last_commit),
    "Complete to": status.watermark === null ? "unknown" : ago(status.watermark),
    "Last compaction": ago(status.last_maintenance),
    "Pending rows": count(status.pending.rows),
    "Kafka partitions": count(status.partitions.length),
    "With holes": holes.map((partition) => partition.partition).join(", ") || "none",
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
  const columns = [text("Table"), ...numbers("Rows", "Size", "Data files", "Small", "Delete files", "Manifests", "Snapshots"), text("Partitioned by")];
  const row = ([name, of]) => [
    link({ sql: `SELECT * FROM ${quoted(name)} LIMIT 100` }, name),
    count(of.rows),
    size(of.bytes),
    ...[of.data_files, of.small_files, of.delete_files, of.manifests, of.snapshots].map(count),
    of.partitioned_by.join(", ") || "–",
  ];
  return section("Tables", tables.length ? table(columns, tables.map(row)) : faint("None has been created yet."));
}

function schemas(histories) {
  const row = ([name, versions]) =>
    versions.toReversed().map(({ id, since, changes }) => [name, String(id), since === null ? "–" : ago(since), changes.join(", ")]);
  const columns = [text("Table"), ...numbers("Schema"), text("First snapshot"), text("Changes")];
  return section("Schema history", table(columns, Object.entries(histories).flatMap(row)));
}

function rescued({ table: name, rescued: { rows, sampled_rows: sampled, fields } }) {
  if (!rows) return section("Rescued fields", faint("No row has a rescued value."));
  const commonest = Object.entries(fields).sort(([, left], [, right]) => right - left);
  const all = link({ sql: `SELECT * FROM ${quoted(name)} WHERE _rescued IS NOT NULL LIMIT 100` }, `${count(rows)} in all`);
  return section(
    "Rescued fields",
    element("p", { class: "faint" }, `In the newest ${count(sampled)} of the rows that have any; `, all, "."),
    table([text("Path"), ...numbers("Rows")], commonest.map(([path, times]) => [path, count(times)])),
  );
}

// By table, with the version that they are of: a query is too dear to repeat at each refresh.
const newestLetters = new Map();

async function deadLetters([name, { metadata_location: version }]) {
  if (newestLetters.get(name)?.version !== version) {
    const query = `SELECT _kafka_timestamp AS time, _kafka_partition AS "partition", _kafka_offset AS "offset", error,
      left(coalesce(TRY_CAST(value AS VARCHAR), encode(value, 'hex')), 500) AS value
      FROM ${quoted(name)} ORDER BY _kafka_timestamp DESC NULLS LAST, _kafka_offset DESC LIMIT 20`;
    newestLetters.set(name, { version, rows: await run(query).then(rowsOf, (error) => notice(error.message)) });
  }
  return section(`Newest dead letters in ${name}`, newestLetters.get(name).rows);
}

export async function details(name, topic) {
  const { status, schemas: histories } = await ask(`api/pipeline?${new URLSearchParams({ name, topic })}`);
  const [tables, letters] = tablesOf(status);
  const newest = await Promise.all(letters.map(deadLetters));
  return [
    progress(status),
    health([...tables, ...letters]),
    ...(newest.length ? newest : [section("Dead letters", faint("None."))]),
    rescued(status),
    schemas(histories),
  ];
}
