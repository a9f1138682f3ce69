#include "connectors/postgres/dependent_views.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "connectors/postgres/table_compaction.hpp"
#include "schema/text.hpp"

namespace penstock::postgres {
namespace {

constexpr std::string_view placeholder_comment = "penstock: placeholder for a replicated view";
// Each row of `reads` is a view and a relation, or a column of it, that the view's query reads.
constexpr std::string_view reads_table =
    "reads AS NOT MATERIALIZED (SELECT ev_class AS view, refobjid AS relation, refobjsubid AS attnum FROM pg_depend "
    "JOIN pg_rewrite r ON r.oid = objid WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass "
    "AND rulename = '_RETURN' AND ev_class <> refobjid)";
constexpr std::string_view quoted_name_sql = "format('%s.%I', c.relnamespace::regnamespace, c.relname)";

struct saved_view {
  std::string name;
  std::string kind;  // VIEW or MATERIALIZED VIEW
  std::string create_sql;
  statements property_sql;
};

std::string build_text_array(const auto& items) {
  return fmt::format("ARRAY[{}]::text[]",
                     join(items, ", ", [](const std::string& item) { return quote_postgres_string(item); }));
}

statements read_property_statements(session& target, const target_name& name, const saved_view& view) {
  statements sql;
  for (const result_row& row : target.query(
           "SELECT definition FROM pg_class c, LATERAL ("
           "SELECT 1, format('COMMENT ON %s %s IS %L', $2::text, $1::text, obj_description(c.oid, 'pg_class')) "
           "UNION ALL SELECT 2, format('COMMENT ON COLUMN %s.%I IS %L', $1, attname, col_description(c.oid, attnum)) "
           "  FROM pg_attribute WHERE attrelid = c.oid AND col_description(c.oid, attnum) IS NOT NULL "
           "UNION ALL SELECT 3, format('ALTER VIEW %s ALTER %I SET DEFAULT %s', $1, attname, pg_get_expr(adbin, "
           "adrelid)) "
           "  FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE adrelid = c.oid "
           "UNION ALL SELECT 4, pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid "
           "UNION ALL SELECT 5, pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN' "
           "UNION ALL SELECT 6, pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid "
           "UNION ALL SELECT 7, format('ALTER %s %s OWNER TO %s', $2, $1, relowner::regrole) "
           // A refresh runs the query with the privileges of the owner.
           "UNION ALL SELECT 8, format('REFRESH MATERIALIZED VIEW %s', $1) WHERE relkind = 'm' AND relispopulated"
           ") d(position, definition) WHERE c.oid = to_regclass($1) ORDER BY position",
           {view.name, view.kind}))
    sql.push_back(row[0]);
  std::ranges::move(list_grants(target, name), std::back_inserter(sql));
  return sql;
}

// Each view follows those that it reads.
std::vector<saved_view> save_views(session& target, const view_queries& roots) {
  std::vector<saved_view> views;
  for (const result_row& row : target.query(fmt::format(
           "WITH RECURSIVE {}, above(view, depth) AS (SELECT unnest({})::regclass::oid, 0 "
           "UNION SELECT reads.view, depth + 1 FROM above JOIN reads ON relation = above.view WHERE depth < 1000) "
           "SELECT {}, nspname, relname, relkind = 'm', rtrim(pg_get_viewdef(c.oid), ';'), "
           "concat((SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')' "
           "FROM pg_options_to_table(reloptions)), (SELECT format(' TABLESPACE %I', spcname) FROM pg_tablespace "
           "WHERE oid = reltablespace)) FROM (SELECT view, max(depth) AS depth FROM above GROUP BY 1) a "
           "JOIN pg_class c ON c.oid = view JOIN pg_namespace n ON n.oid = relnamespace ORDER BY depth, c.oid",
           reads_table, build_text_array(roots | std::views::keys), quoted_name_sql))) {
    const bool is_materialized = row.get_bool(3);
    saved_view& view = views.emplace_back(row[0], is_materialized ? "MATERIALIZED VIEW" : "VIEW");
    const auto root = roots.find(view.name);
    view.create_sql = fmt::format("CREATE {} {}{} AS {}{}", view.kind, view.name, row[5],
                                  root != roots.end() && !root->second.empty() ? root->second : row[4],
                                  is_materialized ? " WITH NO DATA" : "");
    view.property_sql = read_property_statements(target, {row[1], row[2]}, view);
  }
  return views;
}

void run_for_view(const saved_view& view, const std::function<void()>& operation) {
  try {
    operation();
  } catch (const server_error& error) {
    throw user_error(
        error.add_context(fmt::format("cannot recreate {} {}", to_lower(view.kind), view.name),
                          "change or drop that view, or make the target user a member of its owner's role"));
  }
}

void replace_with_placeholder(session& target, const target_name& view) {
  const std::string columns = target.query_value(
      "SELECT string_agg(format('NULL::%s%s AS %I', format_type(atttypid, atttypmod), "
      "' COLLATE ' || nullif(attcollation, 0)::regcollation::text, attname), ', ' ORDER BY attnum) "
      "FROM pg_attribute WHERE attrelid = to_regclass($1)",
      {view.to_sql()});
  // concat is not immutable, so the cast fails only when the view is queried.
  const std::string reason =
      fmt::format("view {} is being reloaded, or is no longer replicated by penstock", view.to_text());
  target.execute({fmt::format("CREATE OR REPLACE VIEW {} AS SELECT {} WHERE concat({})::boolean", view.to_sql(),
                              columns, quote_postgres_string(reason)),
                  fmt::format("COMMENT ON VIEW {} IS '{}'", view.to_sql(), placeholder_comment)});
}

}  // namespace

view_queries list_reading_views(session& target, const target_name& relation, const std::vector<std::string>& columns) {
  const std::string column_condition =
      columns.empty()
          ? "true"
          : fmt::format("attnum IN (SELECT attnum FROM pg_attribute WHERE attrelid = relation AND attname = ANY({}))",
                        build_text_array(columns));
  view_queries views;
  for (const result_row& row : target.query(
           fmt::format(
               "WITH {} SELECT {} FROM reads JOIN pg_class c ON c.oid = view WHERE relation = to_regclass($1) AND {}",
               reads_table, quoted_name_sql, column_condition),
           {relation.to_sql()}))
    views.emplace(row[0], "");
  return views;
}

void revoke_all_grants(session& target, const std::string& relation) {
  for (const result_row& row : target.query(
           "SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END FROM pg_class c, "
           "LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) a(acl), "
           "aclexplode(acl) WHERE oid = to_regclass($1) AND grantee <> relowner",
           {relation}))
    target.defer({fmt::format("REVOKE ALL ON {} FROM {} CASCADE", relation, row[0])});
}

void recreate_views(session& target, const view_queries& views, const std::function<void()>& change) {
  if (views.empty()) return change();
  const std::vector<saved_view> saved = save_views(target, views);
  for (const saved_view& view : saved | std::views::reverse)
    run_for_view(view, [&] { target.execute({fmt::format("DROP {} {}", view.kind, view.name)}); });
  change();
  target.run({});
  for (const saved_view& view : saved) {
    run_for_view(view, [&] {
      target.defer({view.create_sql});
      revoke_all_grants(target, view.name);  // those of ALTER DEFAULT PRIVILEGES
      target.execute(view.property_sql);
    });
  }
}

void require_no_reading_views(session& target, const target_name& table, const std::vector<std::string>& columns) {
  const view_queries views = list_reading_views(target, table, columns);
  if (views.empty()) return;
  const auto is_read = [&](const std::string& column) { return !list_reading_views(target, table, {column}).empty(); };
  const auto column = std::ranges::find_if(columns, is_read);
  throw user_error({.message = fmt::format("cannot drop {}{}, which is read by view {}",
                                           column == columns.end() ? "" : fmt::format("column {} of ", *column),
                                           table.to_text(), join(views | std::views::keys, ", ")),
                    .hint = "change or drop that view on the target"});
}

void alter_under_views(session& target, const target_table& from, const target_table& to,
                       const std::function<void()>& alter) {
  std::vector<std::string> dropped_columns;
  std::vector<std::string> converted_columns;
  for (const target_column& column : from.columns) {
    const target_column* new_column = to.find_column(column.name);
    if (new_column == nullptr) dropped_columns.push_back(column.name);
    if (new_column != nullptr && new_column->type != column.type) converted_columns.push_back(column.name);
  }
  if (!dropped_columns.empty()) require_no_reading_views(target, from.name, dropped_columns);
  recreate_views(target,
                 converted_columns.empty() ? view_queries() : list_reading_views(target, from.name, converted_columns),
                 alter);
}

void drop_replicated_views(session& target, const std::vector<target_name>& views) {
  // A view may be read by a later one, and an iteration drops at least those that no view reads.
  std::vector<target_name> remaining = views;
  const auto try_drop = [&](const target_name& view) {
    if (!list_reading_views(target, view).empty()) return false;
    target.defer({"DROP VIEW IF EXISTS " + view.to_sql()});
    return true;
  };
  while (std::erase_if(remaining, try_drop) > 0) {
  }
  for (const target_name& view : remaining) replace_with_placeholder(target, view);
}

void create_replicated_view(session& target, const target_name& name, const std::string& create_sql) {
  const bool has_placeholder = !target
                                    .query("SELECT WHERE obj_description(to_regclass($1), 'pg_class') = $2",
                                           {name.to_sql(), std::string(placeholder_comment)})
                                    .empty();
  if (!has_placeholder) return target.defer({create_sql});
  recreate_views(target, list_reading_views(target, name),
                 [&] { target.execute({"DROP VIEW " + name.to_sql(), create_sql}); });
}

}  // namespace penstock::postgres
