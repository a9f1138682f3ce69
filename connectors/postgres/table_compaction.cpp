#include "connectors/postgres/table_compaction.hpp"

#include <fmt/format.h>

namespace penstock::postgres {
namespace {

std::vector<std::string> query_strings(session& target, const std::string& sql, const target_name& relation) {
  std::vector<std::string> values;
  for (const result_row& row : target.query(sql, {relation.to_sql()})) values.push_back(row[0]);
  return values;
}

void require_plain_table(session& target, const target_name& table) {
  const bool has_other_properties =
      !query_strings(target,
                     "SELECT 1 FROM pg_class c WHERE oid = $1::regclass AND (relrowsecurity OR "
                     "relhasrules OR EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid) OR "
                     "EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid))",
                     table)
           .empty();
  if (!has_other_properties) return;
  throw user_error(
      {.message = fmt::format("{} must be recreated, because its dropped columns count towards the limit of "
                              "1600, and it has row security, rules or an explicit publication",
                              table.to_text()),
       .hint = "remove those, run the task again, and restore them"});
}

}  // namespace

std::size_t count_attributes(session& target, const target_name& table) {
  const auto counts = query_strings(target, "SELECT relnatts FROM pg_class WHERE oid = to_regclass($1)", table);
  return counts.empty() ? 0 : parse_number<std::size_t>(counts[0]).value_or(0);
}

std::vector<std::string> list_grants(session& target, const target_name& relation) {
  return copy_grants(target, relation.to_sql(), relation);
}

std::vector<std::string> copy_grants(session& target, const std::string& from, const target_name& to) {
  std::vector<std::string> grants;
  for (const result_row& row :
       target.query("SELECT format('GRANT %s%s ON %s TO %s%s', privilege_type, columns, $2::text, "
                    "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, "
                    "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) "
                    "FROM pg_class c, LATERAL (SELECT relacl, '' UNION ALL SELECT attacl, format(' (%I)', attname) "
                    "FROM pg_attribute "
                    "WHERE attrelid = c.oid AND NOT attisdropped) a(acl, columns), aclexplode(acl) "
                    "WHERE oid = to_regclass($1) AND grantee <> relowner",
                    {from, to.to_sql()}))
    grants.push_back(row[0]);
  return grants;
}

statements build_compaction_statements(session& target, const target_table& table) {
  const std::string name = table.name.to_sql();
  const std::string copy_name = target_name{table.name.schema, "_penstock_compacting"}.to_sql();
  target.execute({"LOCK TABLE " + name});
  require_plain_table(target, table.name);
  const std::string columns = query_strings(target,
                                            "SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute WHERE "
                                            "attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped AND "
                                            "attgenerated = ''",
                                            table.name)
                                  .at(0);
  statements sql{
      fmt::format("CREATE TABLE {} (LIKE {} INCLUDING ALL EXCLUDING INDEXES EXCLUDING IDENTITY)", copy_name, name),
      fmt::format("INSERT INTO {0} ({1}) SELECT {1} FROM {2}", copy_name, columns, name), "DROP TABLE " + name,
      fmt::format("ALTER TABLE {} RENAME TO {}", copy_name, quote_postgres_identifier(table.name.table))};
  target_table without_sequences = table;
  for (target_column& column : without_sequences.columns) column.sequence.clear();
  const auto append = [&](const statements& more) { sql.insert(sql.end(), more.begin(), more.end()); };
  append(build_alter_statements(without_sequences, table));
  append(query_strings(
      target,
      "SELECT definition FROM pg_class t, LATERAL ("
      "SELECT 1, pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = t.oid "
      "  AND indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE conrelid = t.oid AND contype <> 'f') "
      "UNION ALL SELECT 2, format('ALTER TABLE %s ADD CONSTRAINT %I %s', $1::text, conname, pg_get_constraintdef(oid)) "
      "  FROM pg_constraint WHERE conrelid = t.oid AND contype IN ('p', 'u', 'x', 'f') "
      "UNION ALL SELECT 3, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = t.oid AND NOT tgisinternal "
      "UNION ALL SELECT 4, format('ALTER TABLE %s DISABLE TRIGGER %I', $1, tgname) FROM pg_trigger "
      "  WHERE tgrelid = t.oid AND NOT tgisinternal AND tgenabled = 'D' "
      "UNION ALL SELECT 5, format('COMMENT ON TABLE %s IS %L', $1, obj_description(t.oid, 'pg_class')) "
      "UNION ALL SELECT 6, format('ALTER TABLE %s REPLICA IDENTITY FULL', $1) WHERE relreplident = 'f' "
      "UNION ALL SELECT 7, format('ALTER TABLE %s OWNER TO %s', $1, relowner::regrole)"
      ") d(position, definition) WHERE t.oid = $1::regclass ORDER BY position",
      table.name));
  append(list_grants(target, table.name));
  return sql;
}

}  // namespace penstock::postgres
