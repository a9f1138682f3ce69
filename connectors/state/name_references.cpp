#include "connectors/state/name_references.hpp"

#include <fmt/format.h>

#include "connectors/postgres/dependent_views.hpp"
#include "connectors/postgres/table_compaction.hpp"
#include "schema/text.hpp"

namespace penstock::state {
namespace {

// Changes when the view `object` is defined again.
constexpr std::string_view fingerprint_sql =
    "(SELECT md5(ev_action::text) FROM pg_rewrite WHERE ev_class = to_regclass(object) AND rulename = '_RETURN')";

void restore_grant(postgres::session& target, const std::string& grant_sql) {
  // The new table may lack its column.
  target.defer({"DO " + quote_postgres_string(
                            fmt::format("BEGIN {}; EXCEPTION WHEN undefined_column THEN NULL; END", grant_sql))});
}

void restore_index(postgres::session& target, const target_name& table, const std::string& index,
                   const std::string& create_sql) {
  try {
    target.execute({"DROP INDEX " + index, create_sql});
  } catch (const postgres::server_error& error) {
    throw user_error(error.add_context(fmt::format("cannot move index {} to the new {}", index, table.to_text()),
                                       "drop that index on the target"));
  }
}

// A view has a row for each renamed table that it reads, with its query before that rename. A query can be restored
// once the names of the rows with that query, and of the later rows, all have tables again.
void restore_views(postgres::session& target) {
  const result_rows rows = target.query(fmt::format(
      "SELECT DISTINCT ON (object) object, definition, id FROM _penstock.name_references r "
      "WHERE kind = 'view' AND is_due AND fingerprint = {} AND NOT EXISTS (SELECT FROM _penstock.name_references "
      "WHERE kind = 'view' AND object = r.object AND (id > r.id OR definition = r.definition) AND relation <> "
      "r.relation AND NOT is_due) ORDER BY "
      "object, id",
      fingerprint_sql));
  postgres::view_queries views;
  for (const result_row& row : rows) {
    views[row[0]] = row[1];
    target.defer(
        {"DELETE FROM _penstock.name_references WHERE kind = 'view' AND object = $1 AND id >= $2", {row[0], row[2]}});
  }
  if (views.empty()) return;
  // Other recorded views may be recreated with them, which must not count as the user's change.
  const result_rows unchanged = target.query(fmt::format(
      "SELECT id FROM _penstock.name_references WHERE kind = 'view' AND fingerprint = {}", fingerprint_sql));
  postgres::recreate_views(target, views, [] {});
  for (const result_row& row : unchanged)
    target.defer({fmt::format("UPDATE _penstock.name_references SET fingerprint = {} WHERE id = $1", fingerprint_sql),
                  {row[0]}});
}

// Grants and row security are read as late as possible, so that a REVOKE after the rename counts. That is now for the
// table that had `name`, and for the one that has it, whose grants are about to be replaced.
void record_access(postgres::session& target, const target_name& name) {
  for (const result_row& row : target.query(
           "UPDATE _penstock.name_references r SET is_due = true FROM pg_class c WHERE c.oid = relation AND kind = "
           "'table' "
           "AND NOT is_due AND (name = $1 OR relation = to_regclass($1)) "
           "RETURNING relation, relation::regclass::text, object, definition, relrowsecurity, relforcerowsecurity",
           {name.to_sql()})) {
    const target_name former_name{row[2], row[3]};
    const auto insert_row = [&](const std::string& kind, const std::string& sql) {
      target.defer(
          {"INSERT INTO _penstock.name_references (name, relation, kind, object, definition) VALUES ($1, $2, $3, '', "
           "$4)",
           {former_name.to_sql(), row[0], kind, sql}});
    };
    for (const std::string& grant : postgres::copy_grants(target, row[1], former_name)) insert_row("grant", grant);
    if (row.get_bool(4))
      insert_row("policy", fmt::format("ALTER TABLE {} ENABLE ROW LEVEL SECURITY", former_name.to_sql()));
    if (row.get_bool(5))
      insert_row("policy", fmt::format("ALTER TABLE {} FORCE ROW LEVEL SECURITY", former_name.to_sql()));
  }
}

// Permissive policies add to each other, so those of the new table must not stay beside the restored ones.
void drop_policies(postgres::session& target, const target_name& table) {
  for (const result_row& row :
       target.query("SELECT quote_ident(polname) FROM pg_policy WHERE polrelid = to_regclass($1)", {table.to_sql()}))
    target.defer({fmt::format("DROP POLICY {} ON {}", row[0], table.to_sql())});
}

}  // namespace

void record_name_references(postgres::session& target, const target_table& table) {
  const std::string name = table.name.to_sql();
  const auto insert_row = [&](const std::string& kind, const std::string& object, const std::string& definition) {
    target.defer(
        {fmt::format("INSERT INTO _penstock.name_references (name, relation, kind, object, definition, fingerprint) "
                     "SELECT $1, to_regclass($1), $2, object, $4, CASE $2 WHEN 'view' THEN {} END "
                     "FROM (VALUES ($3::text)) v(object) WHERE to_regclass($1) IS NOT NULL",
                     fingerprint_sql),
         {name, kind, object, definition}});
  };
  target.defer(
      {"DELETE FROM _penstock.name_references WHERE name = $1 OR NOT EXISTS (SELECT FROM pg_class WHERE oid = "
       "relation)",
       {name}});
  insert_row("table", table.name.schema, table.name.table);
  for (const result_row& row :
       target.query("SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s', policyname, $1::text, permissive, cmd, "
                    "(SELECT string_agg(quote_ident(role), ', ') FROM unnest(roles) role)) || "
                    "concat(' USING (' || qual || ')', ' WITH CHECK (' || with_check || ')') "
                    "FROM pg_policies WHERE schemaname = $2 AND tablename = $3",
                    {name, table.name.schema, table.name.table}))
    insert_row("policy", "", row[0]);
  for (const result_row& row : target.query(
           "SELECT relname, indexrelid, pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class ON oid = indexrelid "
           "WHERE indrelid = to_regclass($1) AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)",
           {name})) {
    if (!std::ranges::contains(table.indexes, row[0], &target_index::name)) insert_row("index", row[1], row[2]);
  }
  for (const auto& [view, unused] : postgres::list_reading_views(target, table.name))
    insert_row("view", view, target.query_value("SELECT rtrim(pg_get_viewdef(to_regclass($1)), ';')", {view}));
}

void restore_name_references(postgres::session& target, const target_name& name) {
  if (target.query("SELECT FROM _penstock.name_references WHERE name = $1 LIMIT 1", {name.to_sql()}).empty()) return;
  record_access(target, name);
  // Nothing moves if the same table was renamed back.
  const result_rows rows = target.query(
      "WITH removed AS (DELETE FROM _penstock.name_references WHERE name = $1 "
      "AND (kind <> 'view' OR relation = to_regclass($1)) RETURNING *) "
      "SELECT kind, definition, (SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = relation "
      "AND indexrelid::text = object) FROM removed WHERE relation <> to_regclass($1) "
      "AND (kind <> 'table' OR is_due) ORDER BY id",
      {name.to_sql()});
  if (rows.empty()) return;
  if (std::ranges::any_of(rows, [](const result_row& row) { return row[0] == "policy"; })) drop_policies(target, name);
  for (const result_row& row : rows) {
    if (row[0] == "table") postgres::revoke_all_grants(target, name.to_sql());
    if (row[0] == "policy") target.defer({row[1]});
    if (row[0] == "grant") restore_grant(target, row[1]);
    if (row[0] == "index" && !row[2].empty()) restore_index(target, name, row[2], row[1]);
  }
  target.defer({"UPDATE _penstock.name_references SET is_due = true WHERE name = $1", {name.to_sql()}});
  restore_views(target);
}

}  // namespace penstock::state
