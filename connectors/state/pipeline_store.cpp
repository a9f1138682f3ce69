#include "connectors/state/pipeline_store.hpp"

#include "connectors/state/migrations.hpp"
#include "connectors/state/stored_format.hpp"
#include "schema/catalog/catalog_edit.hpp"

namespace penstock::state {
namespace {

template <class record>
std::string to_bytea(const record& item) {
  return "\\x" + to_hex(to_json(item));
}

template <class id>
std::string format_id(id identifier) {
  return std::to_string(std::to_underlying(identifier));
}

result_rows read_binary(postgres::session& target, std::string sql, std::vector<std::string> parameters) {
  return std::move(
      target.run({{.sql = std::move(sql), .parameters = std::move(parameters), .is_binary = true}})[0].rows);
}

}  // namespace

std::optional<stored_pipeline> pipeline_store::load_with_key_tables() {
  if (target_.query("SELECT FROM pg_tables WHERE schemaname = '_penstock' AND tablename = 'format'").empty())
    return std::nullopt;
  check_format_version(parse_number<int>(target_.query_value("SELECT version FROM _penstock.format")).value_or(0));
  // One statement, so that a reader without the advisory lock also sees a consistent state.
  const result_rows rows =
      read_binary(target_,
                  "SELECT 'pipeline', record, file, file_offset::text, gtids, details FROM _penstock.pipelines JOIN "
                  "_penstock.positions USING (task) WHERE task = $1 "
                  "UNION ALL SELECT 'object', record, '', '', '', '' FROM _penstock.objects WHERE task = $1 "
                  "UNION ALL SELECT 'table', record, '', '', '', '' FROM _penstock.tables WHERE task = $1",
                  {task_});
  if (rows.empty()) return std::nullopt;
  stored_pipeline stored;
  for (const result_row& row : rows) {
    if (row[0] == "object") {
      auto entry = from_json<source_table_entry>(row[1]);
      stored.tables.objects[entry.id] = std::move(entry);
    } else if (row[0] == "table") {
      auto table = from_json<target_table_entry>(row[1]);
      stored.tables.tables[table.id] = std::move(table);
    } else {
      stored.record = from_json<pipeline_record>(row[1]);
      stored.resume = {.at = {row[2], row.get_number(3), gtid_set::parse(row[4])},
                       .details = from_json<stream_details>(row[5])};
    }
  }
  return stored;
}

std::optional<stored_pipeline> pipeline_store::load() {
  std::optional<stored_pipeline> stored = load_with_key_tables();
  if (!stored) return stored;
  for (const auto& [id, entry] : stored->tables.objects) {
    if (entry.key_table_owner) stored->tables.tables.erase(entry.table);
  }
  std::erase_if(stored->tables.objects, [](const auto& entry) { return entry.second.key_table_owner.has_value(); });
  return stored;
}

void pipeline_store::drop_key_tables() {
  const catalog tables = load_with_key_tables().value_or(stored_pipeline{}).tables;
  catalog_edit edit;
  for (const auto& [id, entry] : tables.objects) {
    if (!entry.key_table_owner) continue;
    target_.defer({"DROP TABLE IF EXISTS " + entry.settings.target.to_sql()});
    edit.erased_sources.push_back(id);
    edit.erased_targets.push_back(entry.table);
    edit.applied_schemas[entry.settings.target] = std::nullopt;
  }
  save(edit);
}

void pipeline_store::save(const pipeline_record& record) {
  target_.defer(
      {"INSERT INTO _penstock.pipelines VALUES ($1, $2, $3, $4, $5) ON CONFLICT (task) DO UPDATE SET "
       "definition_number = $2, last_reload = $3, views_are_current = $4, record = $5",
       {task_, std::to_string(record.definition_number), std::to_string(record.last_reload),
        record.views_are_current ? "t" : "f", to_bytea(record)}});
}

void pipeline_store::save(const checkpoint& reached, double lag_seconds, std::uint64_t new_drift) {
  target_.defer(
      {.sql =
           "INSERT INTO _penstock.positions AS p VALUES ($1, $2, $3, $4, $5, $6, $7, clock_timestamp()) "
           "ON CONFLICT (task) DO UPDATE SET file = $2, file_offset = $3, gtids = $4, details = $5, lag_seconds = $6, "
           "drift = p.drift + $7, updated_at = clock_timestamp()",
       .parameters = {task_, reached.at.file, std::to_string(reached.at.offset), reached.at.gtids.to_text(),
                      to_json(reached.details), std::to_string(lag_seconds), std::to_string(new_drift)},
       .is_reused = true});
}

void pipeline_store::save(const source_table_entry& entry) {
  target_.defer(
      {.sql = "INSERT INTO _penstock.objects AS o (task, id, source, target, filter, state, record, load, was_live) "
              "VALUES ($1, $2, $3, $4, $5, $6, $7, nullif($8::bigint, 0), $9) ON CONFLICT (task, id) DO UPDATE SET "
              "source = $3, target = $4, "
              "filter = $5, state = $6, record = $7, load = excluded.load, was_live = $9, "
              "stale_since = CASE WHEN $9 AND $6 <> 'live' THEN o.stale_since END",
       .parameters = {task_, format_id(entry.id), entry.source.name.to_text(), entry.settings.target.to_text(),
                      charset().convert(entry.settings.where), to_text(entry.state), to_bytea(entry),
                      format_id(entry.load), entry.was_streaming ? "t" : "f"},
       .is_reused = true});
}

void pipeline_store::mark_stale(const std::set<object_id>& objects) {
  if (objects.empty()) return;
  // The stored checkpoint precedes the first change that readers cannot see.
  target_.defer(
      {"UPDATE _penstock.objects SET stale_since = (SELECT updated_at - lag_seconds * interval '1 s' "
       "FROM _penstock.positions WHERE task = $1) "
       "WHERE task = $1 AND id = ANY($2) AND was_live AND stale_since IS NULL",
       {task_, '{' + join(objects, ",", [](object_id id) { return format_id(id); }) + '}'}});
}

void pipeline_store::save(const target_table_entry& table) {
  target_.defer({.sql = "INSERT INTO _penstock.tables VALUES ($1, $2, $3, $4) ON CONFLICT (task, id) DO UPDATE SET "
                        "name = $3, record = $4",
                 .parameters = {task_, format_id(table.id), table.model.name.to_sql(), to_bytea(table)},
                 .is_reused = true});
}

void pipeline_store::save(const catalog_edit& edit) {
  if (edit.record != nullptr) save(*edit.record);
  for (const object_id id : edit.erased_sources)
    target_.defer({"DELETE FROM _penstock.objects WHERE task = $1 AND id = $2", {task_, format_id(id)}});
  for (const table_id id : edit.erased_targets)
    target_.defer({"DELETE FROM _penstock.tables WHERE task = $1 AND id = $2", {task_, format_id(id)}});
  for (const source_table_entry* entry : edit.updated_sources) save(*entry);
  for (const target_table_entry* table : edit.updated_targets) save(*table);
  for (const auto& [name, table] : edit.applied_schemas)
    table ? save_applied_schema(*table)
          : target_.defer({"DELETE FROM _penstock.shapes WHERE name = $1", {name.to_sql()}});
}

std::optional<target_table> pipeline_store::read_applied_schema(const target_name& name) {
  const result_rows rows =
      read_binary(target_, "SELECT model FROM _penstock.shapes WHERE name = $1 FOR UPDATE", {name.to_sql()});
  return rows.empty() ? std::nullopt : std::optional(from_json<target_table>(rows[0][0]));
}

void pipeline_store::save_applied_schema(const target_table& table) {
  target_.defer({.sql = "INSERT INTO _penstock.shapes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET model = $2",
                 .parameters = {table.name.to_sql(), to_bytea(table)},
                 .is_reused = true});
}

std::optional<target_table_entry> pipeline_store::find_shared_table(const target_name& name) {
  if (target_.query_value("SELECT to_regclass('_penstock.tables')").empty()) return std::nullopt;
  const result_rows rows = read_binary(
      target_, "SELECT record FROM _penstock.tables WHERE name = $1 AND task <> $2 LIMIT 1", {name.to_sql(), task_});
  return rows.empty() ? std::nullopt : std::optional(from_json<target_table_entry>(rows[0][0]));
}

void pipeline_store::record_substituted_values(const source_name& table, std::span<const substituted_value> values) {
  for (const substituted_value& substitution : values) {
    target_.defer(
        {.sql =
             "INSERT INTO _penstock.altered_values VALUES ($1, $2, nullif($3, ''), $4, $5, $6) ON CONFLICT DO NOTHING",
         .parameters = {task_, table.to_text(), substitution.key, substitution.column, substitution.reason,
                        substitution.original},
         .is_binary = true,
         .is_reused = true});
  }
}

bool pipeline_store::has_substituted_values(const source_name& table, const std::vector<std::string>& columns) {
  return !target_
              .query(
                  "SELECT FROM _penstock.altered_values WHERE task = $1 AND source_table = $2 "
                  "AND column_name IN (SELECT json_array_elements_text($3)) LIMIT 1",
                  {task_, table.to_text(), to_json(columns)})
              .empty();
}

void pipeline_store::delete_substituted_values(const source_table_entry& entry) {
  if (entry.key_table_owner) return;  // the recorded values are its owner's
  std::vector<std::string> dropped;
  for (const source_column& column : entry.source.columns) {
    if (entry.settings.get_column_rule(column.name).drop) dropped.push_back(column.name);
  }
  target_.defer({.sql = "DELETE FROM _penstock.altered_values WHERE task = $1 AND source_table = $2 "
                        "AND ((row_key IS NULL AND $4) OR column_name IN (SELECT json_array_elements_text($3)))",
                 .parameters = {task_, entry.source.name.to_text(), to_json(dropped),
                                entry.settings.ignores_deletes() ? "f" : "t"},
                 .is_reused = true});
}

}  // namespace penstock::state
