#include "connectors/postgres/cascade_statements.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "connectors/postgres/field_arrays.hpp"
#include "schema/postgres/naming.hpp"

namespace penstock::postgres {
namespace {

// Under common collations, two strings of these characters are equal only if they differ at most in letter case and
// trailing spaces.
constexpr std::string_view simple_text_pattern = R"(^[A-Za-z0-9 _.,;@:/+=#&%()\u4e00-\u9fa5-]*$)";

statement build_step_statement(std::string sql, const cascade_step& step, const field_list& fields) {
  statement result{.sql = std::move(sql), .is_binary = true};
  field_arrays keys(fields);
  for (const std::string_view key : step.keys) keys.add(key);
  keys.finish(result.parameters);
  if (!step.replacement.empty()) {
    field_arrays replacement(fields);
    replacement.add(step.replacement);
    replacement.finish(result.parameters);
  }
  return result;
}

// A FROM list: v has the keys, and s each child row that references one.
std::string build_child_join(const cascade_step& step, const field_list& fields) {
  const std::string replacement =
      step.replacement.empty() ? "" : ", " + build_unnest_list(fields, 'n', fields.size() + 1);
  return fmt::format("(SELECT {}{}) v, LATERAL (SELECT ctid, tableoid, * FROM {} s WHERE {} AND {} OFFSET 0) s",
                     build_unnest_list(fields, 'k'), replacement, step.child.table.name.to_sql(),
                     build_key_condition(step.child, fields, "s", 'k'), build_shard_predicate(step.child, "s"));
}

// The value of `field` in row s after the step.
std::string format_new_value(const cascade_step& step, const field_list& fields, const field_plan* field) {
  const auto found = std::ranges::find(fields, field);
  if (found == fields.end()) return "s." + quote_postgres_identifier(field->column.name);
  return step.replacement.empty() ? "NULL" : cast_to_column_type(*field, fmt::format("v.n{}", found - fields.begin()));
}

// The value of `referenced` in row s, or NULL if it is outside the range of `referencing`, so that no row references
// it.
std::string format_referenced_value(const field_plan& referenced, const field_plan& referencing) {
  std::string column = "s." + quote_postgres_identifier(referenced.column.name);
  const wire_format format = referencing.column.type.format;
  if (!is_integer(format) || format == referenced.column.type.format) return column;
  std::int64_t maximum = INT64_MAX;
  if (format != wire_format::int8) maximum = format == wire_format::int4 ? INT32_MAX : INT16_MAX;
  return fmt::format("(CASE WHEN {0} BETWEEN {1} AND {2} THEN {0} END)", column, -maximum - 1, maximum);
}

std::string build_bucket_expression(const std::string& text) {
  return fmt::format(
      "(CASE WHEN {0} COLLATE \"C\" ~ '{1}' THEN left(lower(rtrim({0}) COLLATE \"C\"), 200) ELSE '?' END)", text,
      simple_text_pattern);
}

bool has_common_collation(const field_plan* field) {
  static const RE2 common_collations(
      "[a-z0-9]+_(?:bin|general_c[is]|unicode(?:_520)?_ci|(?:0900|uca1400)_a[is]_c[is]|swedish_ci|chinese_ci)");
  return RE2::FullMatch(field->encoder->get_source().collation, common_collations);
}

}  // namespace

field_list get_fields(const table_plan& plan, const std::vector<std::size_t>& columns) {
  field_list fields;
  for (const std::size_t column : columns) fields.push_back(&plan.fields[plan.find_field(column).value()]);
  return fields;
}

statement delete_cascade_conflicts(const cascade_step& step) {
  const field_list fields = get_fields(step.child, step.link.child_columns);
  const auto format_conflict = [&](const field_plan* field) {
    return fmt::format("t.{} = {}", quote_postgres_identifier(field->column.name),
                       format_new_value(step, fields, field));
  };
  return build_step_statement(
      fmt::format("DELETE FROM {} t USING {} WHERE {} AND (t.tableoid, t.ctid) <> (s.tableoid, s.ctid)",
                  step.child.table.name.to_sql(), build_child_join(step, fields),
                  join(get_key_fields(step.child), " AND ", format_conflict)),
      step, fields);
}

statement apply_cascade(const cascade_step& step) {
  const field_list fields = get_fields(step.child, step.link.child_columns);
  const std::string table = step.child.table.name.to_sql();
  const std::string rows = build_child_join(step, fields) + " WHERE t.ctid = s.ctid AND t.tableoid = s.tableoid";
  const auto format_assignment = [&](const field_plan* field) {
    return quote_postgres_identifier(field->column.name) + " = " + format_new_value(step, fields, field);
  };
  statement result = build_step_statement(
      step.action == change_kind::cascade_delete
          ? fmt::format("DELETE FROM {} t USING {}", table, rows)
          : fmt::format("UPDATE {} t SET {} FROM {}", table, join(fields, ", ", format_assignment), rows),
      step, fields);
  result.is_reused = true;
  return result;
}

statement declare_cascade_cursor(const cascade_step& step, const cascade_link& next_link, const table_plan& grandchild,
                                 const std::string& cursor) {
  const field_list fields = get_fields(step.child, step.link.child_columns);
  const field_list referenced_fields = get_fields(step.child, next_link.parent_columns);
  const field_list referencing_fields = get_fields(grandchild, next_link.child_columns);
  std::vector<std::string> before;
  std::vector<std::string> after;
  for (std::size_t i = 0; i < referenced_fields.size(); ++i) {
    before.push_back(fmt::format("{}::{}", format_referenced_value(*referenced_fields[i], *referencing_fields[i]),
                                 referencing_fields[i]->parameter_type.sql));
    after.push_back(fmt::format("({})::{}", format_new_value(step, fields, referenced_fields[i]),
                                referencing_fields[i]->parameter_type.sql));
  }
  const bool is_delete = step.action == change_kind::cascade_delete;
  return build_step_statement(
      fmt::format(
          "DECLARE {} NO SCROLL CURSOR FOR SELECT {}{} FROM {} WHERE ROW({}) IS NOT NULL{}", cursor, join(before, ", "),
          is_delete ? "" : ", " + join(after, ", "), build_child_join(step, fields), join(before, ", "),
          is_delete ? "" : fmt::format(" AND ROW({}) IS DISTINCT FROM ROW({})", join(before, ", "), join(after, ", "))),
      step, fields);
}

bool is_collated(const field_plan* field) {
  const column_type& source = field->encoder->get_source();
  return source.is_text() && field->column.type.format == wire_format::text &&
         !source.collation.ends_with("0900_bin") && !source.collation.ends_with("nopad_bin");
}

bool has_text_key(const table_plan& child, const cascade_link& link) {
  return std::ranges::any_of(get_fields(child, link.child_columns), is_collated);
}

std::string get_collation_lookup_index_name(const table_plan& child, const cascade_link& link) {
  return truncate_identifier(
      fmt::format("_penstock_{}_{}", child.table.name.table,
                  join(get_fields(child, link.child_columns), "_", [](auto* field) { return field->column.name; })));
}

std::string create_collation_lookup_index(const table_plan& child, const cascade_link& link) {
  const auto format_part = [](const field_plan* field) {
    const std::string name = quote_postgres_identifier(field->column.name);
    return is_collated(field) ? build_bucket_expression(name) : name;
  };
  // CREATE INDEX IF NOT EXISTS would lock the table on every run, which cancels autovacuum.
  const target_name index{child.table.name.schema, get_collation_lookup_index_name(child, link)};
  return "DO " + quote_postgres_string(fmt::format(
                     "BEGIN IF to_regclass({}) IS NULL THEN CREATE INDEX {} ON {} ({}); END IF; END",
                     quote_postgres_string(index.to_sql()), quote_postgres_identifier(index.table),
                     child.table.name.to_sql(), join(get_fields(child, link.child_columns), ", ", format_part)));
}

statement find_collation_equal_values(const cascade_step& step, const std::string& cursor) {
  const field_list fields = get_fields(step.child, step.link.child_columns);
  std::vector<std::string> output_columns;
  std::vector<std::string> simple_key_tests;
  // A key that matches `simple_text_pattern` has its candidates in two buckets: its own and '?'. For any other key,
  // every child value is a candidate.
  std::string key_columns = "true";
  std::string bucket_columns;
  std::string bucket_joins;
  std::string exact_conditions = build_shard_predicate(step.child, "s");
  std::string bucket_conditions;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const std::string key = fmt::format("v.k{}", i);
    const std::string column = "s." + quote_postgres_identifier(fields[i]->column.name);
    output_columns.push_back(fmt::format("{}::{}", column, fields[i]->parameter_type.sql));
    if (!is_collated(fields[i])) {
      key_columns += ", " + key;
      exact_conditions += fmt::format(" AND {} = {}", column, cast_to_column_type(*fields[i], key));
      continue;
    }
    bucket_columns += fmt::format(", b{}", i);
    bucket_joins += fmt::format(", unnest(ARRAY[{}, '?']) b{}", build_bucket_expression(key), i);
    exact_conditions += fmt::format(" AND {} IS NOT NULL", column);
    bucket_conditions += fmt::format(" AND {} = v.b{}", build_bucket_expression(column), i);
    simple_key_tests.push_back(has_common_collation(fields[i]) ? build_bucket_expression(key) + " <> '?'" : "false");
  }
  const auto build_candidate_query = [&](const std::string& keys, const std::string& condition) {
    return fmt::format("SELECT s.* FROM (SELECT DISTINCT {}{}) v, LATERAL (SELECT {} FROM {} s WHERE {}{} OFFSET 0) s",
                       key_columns, keys, join(output_columns, ", "), step.child.table.name.to_sql(), exact_conditions,
                       condition);
  };
  const std::string is_simple_key = join(simple_key_tests, " AND ");
  return build_step_statement(
      fmt::format(
          "DECLARE {} NO SCROLL CURSOR FOR WITH v AS (SELECT {}) {} UNION {} EXCEPT TABLE v", cursor,
          build_unnest_list(fields, 'k'),
          build_candidate_query(fmt::format("{} FROM v{} WHERE {}", bucket_columns, bucket_joins, is_simple_key),
                                bucket_conditions),
          build_candidate_query(fmt::format(" FROM v WHERE NOT ({})", is_simple_key), "")),
      {step.child, step.link, step.action, step.keys, ""}, fields);
}

statement build_fetch(const std::string& cursor, std::size_t row_count) {
  return {.sql = fmt::format("FETCH {} FROM {}", row_count, cursor), .is_binary = true};
}

}  // namespace penstock::postgres
