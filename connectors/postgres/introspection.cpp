#include "connectors/postgres/introspection.hpp"

#include <fmt/format.h>

#include "schema/postgres/type_mapping.hpp"

namespace penstock::postgres {

std::vector<std::string> list_connectable_databases(session& target) {
  std::vector<std::string> names;
  for (const result_row& row : target.query("SELECT datname FROM pg_database WHERE datallowconn AND NOT datistemplate "
                                            "AND has_database_privilege(oid, 'CONNECT') ORDER BY 1"))
    names.push_back(row[0]);
  return names;
}

std::unique_ptr<session> connect_to_any_database(const endpoint& server, const std::stop_token& stop) {
  for (const std::string& database : {server.get_database(), std::string("postgres")}) {
    try {
      return std::make_unique<session>(server.with_database(database), stop);
    } catch (const missing_database_error&) {
      continue;
    }
  }
  return std::make_unique<session>(server.with_database("template1"), stop);
}

std::unique_ptr<session> connect_or_create(const endpoint& server, const std::stop_token& stop) {
  auto target = connect_to_any_database(server, stop);
  if (target->get_server().get_database() == server.get_database()) return target;
  const bool is_utf8 =
      target->query_value("SELECT pg_encoding_to_char(encoding) FROM pg_database WHERE datname = 'template1'") ==
      "UTF8";
  const std::string create_statement = "CREATE DATABASE " + quote_postgres_identifier(server.get_database());
  try {
    target->query(create_statement + (is_utf8 ? "" : " TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'"));
  } catch (const server_error& error) {
    const bool is_created_concurrently = error.sqlstate == "42P04" || error.is_duplicate_key();
    if (!is_created_concurrently) {
      throw precondition_error(error.add_context(
          fmt::format("target database {} does not exist and cannot be created", server.get_database()),
          fmt::format("as an administrator, run: {} OWNER {}", create_statement,
                      quote_postgres_identifier(target->query_value("SELECT current_user")))));
    }
  }
  return std::make_unique<session>(server, stop);
}

target_features read_features(session& target) {
  target_features features;
  for (const result_row& row : target.query(
           "SELECT extname, format('%s.%I', typnamespace::regnamespace, typname), t.oid, typarray FROM pg_extension "
           "JOIN pg_type t ON typnamespace = extnamespace "
           "WHERE (extname, typname) IN (('postgis', 'geometry'), ('vector', 'vector'))")) {
    (row[0] == "postgis" ? features.geometry : features.vector) = target_features::extension_type{
        row[1], static_cast<std::uint32_t>(row.get_number(2)), static_cast<std::uint32_t>(row.get_number(3))};
  }
  return features;
}

std::optional<std::map<std::string, bool>> read_relation_names(session& target, const std::string& schema) {
  const std::string oid = target.query_value("SELECT oid FROM pg_namespace WHERE nspname = $1", {schema});
  if (oid.empty()) return std::nullopt;
  std::map<std::string, bool> names;
  // PostgreSQL renames an array type if its name is needed.
  for (const result_row& row : target.query(
           "SELECT relname, relkind IN ('r', 'p') FROM pg_class WHERE relnamespace = $1 UNION ALL "
           "SELECT typname, false FROM pg_type WHERE typnamespace = $1 AND typrelid = 0 AND typcategory <> 'A'",
           {oid})) {
    names[row[0]] = row.get_bool(1);
  }
  return names;
}

target_table read_table(session& target, const target_name& name) {
  target_table table{.name = name};
  const target_features features = read_features(target);
  for (const result_row& row :
       target.query("SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE "
                    "format_type(atttypid, atttypmod) END, "
                    "NOT attnotnull, attgenerated <> '', atttypid FROM pg_attribute JOIN pg_type t ON t.oid = atttypid "
                    "WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
                    {name.to_sql()})) {
    target_type type = parse_target_type(row[1]);
    if (features.geometry && features.geometry->oid == row.get_number(4)) type.format = wire_format::geometry;
    if (features.vector && features.vector->oid == row.get_number(4)) type.format = wire_format::vector;
    table.columns.push_back({.name = row[0], .type = type, .nullable = row.get_bool(2), .computed = row.get_bool(3)});
  }
  for (const result_row& row :
       target.query("SELECT relname, indisprimary, indisunique, amname, attname, pg_get_indexdef(indexrelid, n, true), "
                    "indpred IS NOT NULL "
                    "FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am m ON m.oid = relam "
                    "CROSS JOIN generate_series(1, indnkeyatts) n LEFT JOIN pg_attribute ON attrelid = indrelid AND "
                    "attnum = indkey[n - 1] "
                    "WHERE indrelid = $1::regclass AND indisvalid ORDER BY relname, n",
                    {name.to_sql()})) {
    if (table.indexes.empty() || table.indexes.back().name != row[0]) {
      table.indexes.push_back({.name = row[0],
                               .primary = row.get_bool(1),
                               .unique = row.get_bool(2),
                               .method = row.get_bool(6) ? "partial" : row[3]});
    }
    target_index& index = table.indexes.back();
    index.parts.push_back(row[4].empty() ? index_part{.sql = '(' + row[5] + ')'} : index_part{.column = row[4]});
    // An expression or a predicate may reference any column.
    for (const target_column& column : table.columns) {
      const bool may_reference = column.name == row[4] || row[4].empty() || row.get_bool(6);
      if (may_reference && !std::ranges::contains(index.columns, column.name)) index.columns.push_back(column.name);
    }
  }
  return table;
}

std::uint32_t read_table_oid(session& target, const target_name& name) {
  return parse_number<std::uint32_t>(target.query_value("SELECT to_regclass($1)::oid", {name.to_sql()})).value_or(0);
}

bool is_owned(session& target, const target_name& name) {
  return target.query_value("SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::regclass",
                            {name.to_sql()}) == "t";
}

bool has_rows(session& target, const target_name& name, const std::string& condition) {
  return !target
              .query(
                  fmt::format("SELECT FROM {} WHERE {} LIMIT 1", name.to_sql(), condition.empty() ? "true" : condition))
              .empty();
}

std::vector<suspended_constraint> list_constraints_and_triggers(session& target, const target_name& name) {
  std::vector<suspended_constraint> constraints;
  for (const result_row& row :
       target.query("SELECT nspname, relname, name, definition, is_trigger FROM ("
                    "  SELECT conrelid, conname, pg_get_constraintdef(oid), false FROM pg_constraint "
                    "  WHERE contype = 'f' AND conparentid = 0 AND $1::regclass IN (conrelid, confrelid) "
                    "  UNION ALL SELECT tgrelid, tgname, CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE '' END, true FROM "
                    "pg_trigger "
                    "  WHERE tgrelid = $1::regclass AND NOT tgisinternal AND tgenabled IN ('O', 'A')"
                    ") o(owner, name, definition, is_trigger) JOIN pg_class c ON c.oid = owner JOIN pg_namespace n ON "
                    "n.oid = relnamespace ORDER BY 1, 2, 3",
                    {name.to_sql()})) {
    constraints.push_back({.table = target_name{row[0], row[1]}.to_sql(),
                           .name = row[2],
                           .definition = row[3],
                           .is_trigger = row.get_bool(4)});
  }
  return constraints;
}

bool is_validated_foreign_key(const suspended_constraint& constraint) {
  // The stored definition is the output of pg_get_constraintdef, which puts this attribute last.
  return !constraint.is_trigger && !constraint.definition.ends_with("NOT VALID");
}

std::string build_suspend_statement(const suspended_constraint& constraint) {
  return fmt::format("ALTER TABLE {} {} {}", constraint.table,
                     constraint.is_trigger ? "DISABLE TRIGGER" : "DROP CONSTRAINT",
                     quote_postgres_identifier(constraint.name));
}

std::string build_restore_statement(const suspended_constraint& constraint) {
  const std::string name = quote_postgres_identifier(constraint.name);
  if (constraint.is_trigger)
    return fmt::format("ALTER TABLE IF EXISTS {} ENABLE {} TRIGGER {}", constraint.table, constraint.definition, name);
  return fmt::format("ALTER TABLE IF EXISTS {} ADD CONSTRAINT {} {}{}", constraint.table, name, constraint.definition,
                     is_validated_foreign_key(constraint) ? " NOT VALID" : "");
}

}  // namespace penstock::postgres
