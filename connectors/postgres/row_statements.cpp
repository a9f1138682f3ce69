#include "connectors/postgres/row_statements.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "connectors/postgres/field_arrays.hpp"
#include "schema/plan/row_encoding.hpp"

namespace penstock::postgres {
namespace {

statement build_array_statement(std::string sql, const field_list& fields, encoded_list rows, bool has_mask = false) {
  statement result{.sql = std::move(sql), .is_binary = true, .is_reused = true};
  append_array_parameters(result, fields, rows, has_mask);
  return result;
}

// The new value of each field, or its old value in t if the mask marks it as absent.
std::vector<std::string> build_completed_values(const field_list& fields) {
  std::vector<std::string> values = build_typed_values(fields, 'c');
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = fmt::format("CASE substr(v.mask, {}, 1) WHEN '1' THEN {} ELSE t.{} END", i + 1, values[i],
                            quote_postgres_identifier(fields[i]->column.name));
  }
  return values;
}

// Joins each row of `arrays` to the row of t that satisfies `condition`. This form forces one lookup per key, whatever
// the planner's row estimates are.
std::string build_lookup_join(const table_plan& plan, const std::string& arrays, const std::string& condition) {
  return fmt::format(
      "(SELECT {}) v, LATERAL (SELECT ctid, tableoid FROM {} s WHERE {} LIMIT 1) f WHERE t.ctid = f.ctid AND "
      "t.tableoid = f.tableoid",
      arrays, plan.table.name.to_sql(), condition);
}

}  // namespace

statement force_index_plans(bool is_enabled) {
  const auto format_setting = [&](std::string_view method) {
    return fmt::format("set_config('enable_{}', '{}', true)", method, is_enabled ? "off" : "on");
  };
  return {.sql = fmt::format("SELECT {}, set_config('plan_cache_mode', '{}', true)",
                             join(split("seqscan hashjoin mergejoin bitmapscan", ' '), ", ", format_setting),
                             is_enabled ? "force_generic_plan" : "auto"),
          .is_reused = true};
}

statement insert_rows(const table_plan& plan, encoded_list rows) {
  const field_list fields = get_all_fields(plan);
  return build_array_statement(fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM (SELECT {}) v",
                                           plan.table.name.to_sql(), format_column_names(fields),
                                           join(build_typed_values(fields, 'c'), ", "), build_unnest_list(fields, 'c')),
                               fields, rows);
}

statement delete_keys(const table_plan& plan, encoded_list keys) {
  const field_list key = get_key_fields(plan);
  return build_array_statement(
      fmt::format("DELETE FROM {} t USING {}", plan.table.name.to_sql(),
                  build_lookup_join(plan, build_unnest_list(key, 'k'), build_key_condition(plan, key, "s", 'k'))),
      key, keys);
}

statement update_rows(const table_plan& plan, encoded_list rows, bool are_partial) {
  const field_list key = get_key_fields(plan);
  field_list fields = get_all_fields(plan);
  const auto values = are_partial ? build_completed_values(fields) : build_typed_values(fields, 'c');
  std::vector<std::string> assignments;
  std::string arrays = build_unnest_list(fields, 'c');
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const bool is_key = std::ranges::contains(plan.key, i);
    if (!is_key || key.size() == fields.size())
      assignments.push_back(quote_postgres_identifier(fields[i]->column.name) + " = " + values[i]);
  }
  if (are_partial) arrays += fmt::format(", unnest(${}::text[]) mask", fields.size() + 1);
  std::size_t key_index = 0;
  const std::string keys =
      join(plan.key, ", ", [&](std::size_t field) { return fmt::format("c{} k{}", field, key_index++); });
  return build_array_statement(
      fmt::format("UPDATE {} t SET {} FROM {}", plan.table.name.to_sql(), join(assignments, ", "),
                  build_lookup_join(plan, fmt::format("*, {} FROM (SELECT {}) a", keys, arrays),
                                    build_key_condition(plan, key, "s", 'k'))),
      fields, rows, are_partial);
}

statement move_rows(const table_plan& plan, encoded_list keys, encoded_list rows) {
  const field_list key = get_key_fields(plan);
  const field_list fields = get_all_fields(plan);
  std::vector<std::string> values = build_completed_values(fields);
  std::string names = format_column_names(fields);
  for (const target_column& column : plan.target_only_columns) {
    names += ", " + quote_postgres_identifier(column.name);
    values.push_back("t." + quote_postgres_identifier(column.name));
  }
  const std::string arrays =
      fmt::format("{}, {}, unnest(${}::text[]) mask", build_unnest_list(key, 'k'),
                  build_unnest_list(fields, 'c', key.size() + 1), key.size() + fields.size() + 1);
  // The count makes every delete happen before the first insert.
  statement result = build_array_statement(
      fmt::format("WITH deleted({1}) AS (DELETE FROM {0} t USING {2} RETURNING {3}) INSERT INTO {0} ({1}) "
                  "OVERRIDING SYSTEM VALUE SELECT * FROM deleted WHERE (SELECT count(*) FROM deleted) > 0",
                  plan.table.name.to_sql(), names,
                  build_lookup_join(plan, arrays, build_key_condition(plan, key, "s", 'k')), join(values, ", ")),
      key, keys);
  append_array_parameters(result, fields, rows, true);
  return result;
}

statement find_keys(const table_plan& plan, encoded_list keys) {
  const field_list key = get_key_fields(plan);
  return build_array_statement(
      fmt::format("SELECT string_agg(coalesce((SELECT '1' FROM {} s WHERE {} LIMIT 1), '0'), '') FROM (SELECT {}) v",
                  plan.table.name.to_sql(), build_key_condition(plan, key, "s", 'k'), build_unnest_list(key, 'k')),
      key, keys);
}

std::vector<statement> delete_conflicting_rows(const table_plan& plan, encoded_list rows, encoded_list excluded_keys) {
  const field_list key = get_key_fields(plan);
  const field_list fields = get_all_fields(plan);
  std::vector<statement> deletions;
  for (const target_index& index : plan.table.indexes) {
    const auto is_written = [&](const std::string& column) {
      return std::ranges::any_of(fields, [&](const field_plan* field) { return field->column.name == column; });
    };
    if (!index.unique || index.method != "btree" || !std::ranges::all_of(index.columns, is_written)) continue;
    const std::string parts = join(index.parts, ", ", [](const index_part& part) { return part.to_sql(); });
    std::string sql =
        fmt::format("DELETE FROM {} t WHERE ({}) IN (SELECT {} FROM (SELECT {} FROM (SELECT {}) v) w({}))",
                    plan.table.name.to_sql(), parts, parts, join(build_typed_values(fields, 'c'), ", "),
                    build_unnest_list(fields, 'c'), format_column_names(fields));
    if (plan.has_key) {
      sql += fmt::format(" AND NOT EXISTS (SELECT FROM (SELECT {}) v WHERE {})",
                         build_unnest_list(key, 'k', fields.size() + 2), build_key_condition(plan, key, "t", 'k'));
    }
    statement& deletion = deletions.emplace_back(build_array_statement(
        fmt::format("{} AND ${}::text[] IS NOT NULL", sql, fields.size() + 1), fields, rows, true));
    deletion.is_reused = false;
    if (plan.has_key) append_array_parameters(deletion, key, excluded_keys);
  }
  return deletions;
}

statement format_keys_as_text(const table_plan& plan, encoded_list keys) {
  const field_list key = get_key_fields(plan);
  const auto cast_to_text = [](const std::string& value) { return value + "::text"; };
  return build_array_statement(
      fmt::format("SELECT {} FROM (SELECT {}) v", join(build_typed_values(key, 'k'), ", ", cast_to_text),
                  build_unnest_list(key, 'k')),
      key, keys);
}

void throw_uncastable_value(session& target, const table_plan& plan, encoded_list rows) {
  const field_list fields = get_all_fields(plan);
  const auto values = build_typed_values(fields, 'c');
  std::string cause;
  const auto is_cast_rejected = [&](std::size_t field, encoded_list candidate_rows) {
    try {
      target.run({{"SAVEPOINT casting"},
                  build_array_statement(fmt::format("SELECT count({}) FROM (SELECT {}, ${}::text[]) v", values[field],
                                                    build_unnest_list(fields, 'c'), fields.size() + 1),
                                        fields, candidate_rows, true),
                  {"RELEASE casting"}});
      return false;
    } catch (const server_error& error) {
      target.execute({"ROLLBACK TO casting"});
      cause = error.what();
      return true;
    }
  };
  for (std::size_t field = 0; field < fields.size(); ++field) {
    if (fields[field]->column.type.format != wire_format::cast || rows.empty() || !is_cast_rejected(field, rows))
      continue;
    while (rows.size() > 1)
      rows = is_cast_rejected(field, rows.first(rows.size() / 2)) ? rows.first(rows.size() / 2)
                                                                  : rows.subspan(rows.size() / 2);
    std::string key;
    if (plan.has_key) {
      const std::string encoded = extract_key(plan, rows[0]);
      const result_row key_values = target.run({format_keys_as_text(plan, {{encoded}})})[0].rows.at(0);
      key = fmt::format("in the row with key {}: ",
                        join(key_values.cells, ", ", [](const auto& cell) { return cell.value_or("NULL"); }));
    }
    throw user_error({.message = fmt::format("column {} of {} has a value that does not fit {}",
                                             plan.source.columns[fields[field]->source].name,
                                             plan.source.name.to_text(), fields[field]->column.type.sql),
                      .row_data = key + cause,
                      .hint = "set another target type under types or columns"});
  }
}

}  // namespace penstock::postgres
