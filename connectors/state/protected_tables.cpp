#include "connectors/state/protected_tables.hpp"

#include <fmt/format.h>

namespace penstock::state {
namespace {

struct protection_row {
  protected_table table;
  std::string oid;
  std::string migration_xid;  // 32 bits; empty if the xmin of rows cannot be compared with it
};

std::vector<protection_row> read_protection_rows(postgres::session& target, const std::set<target_name>& names) {
  if (target.query("SELECT FROM pg_tables WHERE schemaname = '_penstock' AND tablename = 'protected_tables'").empty())
    return {};
  std::vector<protection_row> rows;
  // A changed OID means a restore from a dump, which renumbers transactions. xmin wraps around after 2^31 of them.
  for (const result_row& row :
       target.query("SELECT nspname, relname, task, is_cut_over, c.oid, CASE WHEN c.oid = original_oid "
                    "AND txid_snapshot_xmax(txid_current_snapshot()) - migration_txid BETWEEN 0 AND 1e9 "
                    "AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') "
                    "AND NOT row_security_active(c.oid) THEN migration_txid % 4294967296 END "
                    "FROM _penstock.protected_tables JOIN pg_class c ON c.oid = relation "
                    "JOIN pg_namespace n ON n.oid = relnamespace ORDER BY 1, 2")) {
    const target_name name{row[0], row[1]};
    if (names.contains(name)) rows.push_back({{name, row[2], row.get_bool(3)}, row[4], row[5]});
  }
  return rows;
}

bool has_rows_since_migration(postgres::session& target, const protection_row& row) {
  return row.migration_xid.empty() ||
         !target
              .query(fmt::format("SELECT FROM {} WHERE age(xmin) <= age($1::xid) LIMIT 1", row.table.name.to_sql()),
                     {row.migration_xid})
              .empty();
}

}  // namespace

std::string protected_table::to_text() const {
  return is_cut_over ? fmt::format("{} was cut over by task {}", name.to_text(), task)
                     : fmt::format("{} may have been written since task {} migrated it", name.to_text(), task);
}

void protect_tables(postgres::session& target, const std::string& task, protection_kind kind) {
  target.query(
      "INSERT INTO _penstock.protected_tables AS p (relation, original_oid, task, is_cut_over, migration_txid) "
      "SELECT DISTINCT relation, relation::oid, task, $2::boolean, CASE WHEN $3::boolean THEN txid_current() END "
      "FROM _penstock.tables, to_regclass(name) relation WHERE task = $1 AND relation IS NOT NULL "
      "AND (SELECT relnamespace FROM pg_class WHERE oid = relation) <> '_penstock'::regnamespace "
      "ON CONFLICT (relation) DO UPDATE SET original_oid = excluded.original_oid, task = excluded.task, "
      "is_cut_over = excluded.is_cut_over, migration_txid = excluded.migration_txid, protected_at = now() "
      "WHERE NOT p.is_cut_over",
      {task, kind == protection_kind::cut_over ? "t" : "f", kind == protection_kind::migrated ? "t" : "f"});
}

void unprotect_tables(postgres::session& target, const std::set<target_name>& names) {
  const std::vector<protection_row> rows = read_protection_rows(target, names);
  if (rows.empty()) return;
  target.query("DELETE FROM _penstock.protected_tables WHERE relation::oid = ANY ($1::oid[])",
               {'{' + join(rows, ",", [](const protection_row& row) { return row.oid; }) + '}'});
}

std::vector<protected_table> find_protected_tables(postgres::session& target, const std::set<target_name>& names,
                                                   bool only_cut_over) {
  std::vector<protected_table> tables;
  for (const protection_row& row : read_protection_rows(target, names)) {
    if (row.table.is_cut_over || (!only_cut_over && has_rows_since_migration(target, row))) tables.push_back(row.table);
  }
  return tables;
}

void require_not_protected(postgres::session& target, const target_name& name) {
  const std::vector<protected_table> tables = find_protected_tables(target, {name});
  if (tables.empty()) return;
  throw precondition_error(
      {.message = tables[0].to_text() + ", and this task would overwrite it",
       .hint = fmt::format("exclude its source table or map it to another name; to overwrite it, run on the target: "
                           "DELETE FROM _penstock.protected_tables WHERE relation = {}::regclass",
                           quote_postgres_string(name.to_sql()))});
}

}  // namespace penstock::state
