#include "connectors/postgres/keyless_statements.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "connectors/postgres/field_arrays.hpp"
#include "schema/text.hpp"

namespace penstock::postgres {
namespace {

bool is_jsonb(const field_plan* field) { return field->column.type.format == wire_format::jsonb; }

// A field that can narrow the scan before whole rows are compared, or null. It is not NULL in any of `keys`.
const field_plan* choose_prefilter_field(const table_plan& plan, const field_list& fields, encoded_list keys) {
  std::vector<bool> has_null(fields.size());
  for (const std::string_view key : keys) {
    byte_reader reader(key);
    for (std::size_t i = 0; i < fields.size(); ++i) has_null[i] = is_null_field(read_field(reader)) || has_null[i];
  }
  const field_plan* first_candidate = nullptr;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const wire_format format = fields[i]->column.type.format;
    const bool is_comparable = format <= wire_format::timestamptz || format == wire_format::uuid;
    if (has_null[i] || !fields[i]->encoder || !is_comparable) continue;
    const auto is_leading_column = [&](const target_index& index) {
      return index.parts[0] == index_part{fields[i]->column.name};
    };
    if (std::ranges::any_of(plan.table.indexes, is_leading_column)) return fields[i];
    if (first_candidate == nullptr) first_candidate = fields[i];
  }
  return first_candidate;
}

// Two output columns: `documents` holds the jsonb values, and `image` the binary representation of all others.
std::string build_identity_columns(const field_list& fields, const std::vector<std::string>& values) {
  field_list image_fields;
  std::vector<std::string> image_values;
  std::vector<std::string> documents;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    (is_jsonb(fields[i]) ? documents : image_values).push_back(values[i]);
    if (!is_jsonb(fields[i])) image_fields.push_back(fields[i]);
  }
  return fmt::format("{} image, ARRAY[{}]::jsonb[] documents", build_row_image(image_fields, image_values),
                     join(documents, ", "));
}

// A query over the table rows that may equal a key of `v`, with their `row_id`, `table_id` and identity columns.
std::string build_table_scan(const table_plan& plan, encoded_list keys) {
  const field_list fields = get_key_fields(plan);
  std::string prefilter = build_shard_predicate(plan, "s");
  if (const field_plan* field = choose_prefilter_field(plan, fields, keys)) {
    prefilter +=
        fmt::format(" AND s.{} IN (SELECT {} FROM v)", quote_postgres_identifier(field->column.name),
                    cast_to_column_type(*field, fmt::format("k{}", std::ranges::find(fields, field) - fields.begin())));
  }
  return fmt::format("(SELECT ctid row_id, tableoid table_id, {} FROM {} s WHERE {} OFFSET 0)",
                     build_identity_columns(fields, qualify_column_names(fields, "s.")), plan.table.name.to_sql(),
                     prefilter);
}

// Common table expressions. `v` numbers the elements of `arrays`. `candidates` has a row with an `ordinal` for each
// key, and a row with a `row_id` and a `table_id` for each table row that equals a key.
std::string build_candidates(const table_plan& plan, encoded_list keys, const std::string& arrays) {
  const field_list fields = get_key_fields(plan);
  return fmt::format(
      "v AS MATERIALIZED (SELECT row_number() OVER () ordinal, * FROM (SELECT {}) a), "
      "requested AS MATERIALIZED (SELECT ordinal, NULL::tid row_id, NULL::oid table_id, {} FROM v), "
      "candidates AS (TABLE requested UNION ALL SELECT NULL, * FROM {} s "
      "WHERE (image, documents) IN (SELECT image, documents FROM requested))",
      arrays, build_identity_columns(fields, build_typed_values(fields, 'k')), build_table_scan(plan, keys));
}

// Like build_matches, at about half the cost, but without `ordinal` and only for a table without jsonb columns.
std::string build_counted_matches(const table_plan& plan, encoded_list keys, const std::string& arrays) {
  const field_list fields = get_key_fields(plan);
  return fmt::format(
      "v AS MATERIALIZED (SELECT {}), "
      "requested AS MATERIALIZED (SELECT image, count(*) key_count FROM (SELECT {} FROM v) k GROUP BY 1), "
      "matches AS MATERIALIZED (SELECT row_id, table_id FROM (SELECT row_id, table_id, key_count, "
      "row_number() OVER (PARTITION BY image) n FROM {} s JOIN requested USING (image)) s WHERE n <= key_count)",
      arrays, build_identity_columns(fields, build_typed_values(fields, 'k')), build_table_scan(plan, keys));
}

// Merges the nth unmatched key with the nth unmatched table row of each group. It sorts and does not join, so a wrong
// row estimate cannot make it quadratic.
std::string build_pairing_query(const std::string& input, std::string_view group_columns) {
  return fmt::format(
      "(SELECT max(ordinal) ordinal, max(row_id) row_id, max(table_id) table_id, image, documents FROM (SELECT *, "
      "row_number() OVER (PARTITION BY {1}, ordinal IS NULL, row_id IS NULL) n FROM {0} c) c "
      "GROUP BY {1}, n, ordinal IS NULL OR row_id IS NULL)",
      input, group_columns);
}

// Adds `matches`, which assigns a different table row to each key that has one.
std::string build_matches(const table_plan& plan, encoded_list keys, const std::string& arrays) {
  // jsonb equality ignores a number's scale, so identical text takes precedence. Equality is the fallback, because a
  // SELECT on MySQL 5.7 returns 1 where the binlog has 1.0.
  const std::string input = std::ranges::any_of(get_key_fields(plan), is_jsonb)
                                ? build_pairing_query("candidates", "image, documents, documents::text")
                                : "candidates";
  return fmt::format(
      "{}, matches AS MATERIALIZED (SELECT ordinal, row_id, table_id FROM {} p WHERE ordinal IS NOT NULL AND row_id IS "
      "NOT NULL)",
      build_candidates(plan, keys, arrays), build_pairing_query(input, "image, documents"));
}

// Not prepared, because the best plan depends on the count of keys.
statement build_unprepared_statement(std::string sql, const table_plan& plan, encoded_list keys) {
  statement result{.sql = std::move(sql), .is_binary = true};
  append_array_parameters(result, get_key_fields(plan), keys);
  return result;
}

std::string build_delete_of_matches(const table_plan& plan) {
  return fmt::format("DELETE FROM {} t USING matches m WHERE t.ctid = m.row_id AND t.tableoid = m.table_id",
                     plan.table.name.to_sql());
}

}  // namespace

statement delete_keyless_rows(const table_plan& plan, encoded_list keys) {
  const field_list fields = get_key_fields(plan);
  const std::string arrays = build_unnest_list(fields, 'k');
  const std::string matches = std::ranges::any_of(fields, is_jsonb) ? build_matches(plan, keys, arrays)
                                                                    : build_counted_matches(plan, keys, arrays);
  return build_unprepared_statement(fmt::format("WITH {} {}", matches, build_delete_of_matches(plan)), plan, keys);
}

statement move_keyless_rows(const table_plan& plan, encoded_list keys, encoded_list rows) {
  const field_list fields = get_all_fields(plan);
  const std::string arrays =
      build_unnest_list(get_key_fields(plan), 'k') + ", " + build_unnest_list(fields, 'c', plan.key.size() + 1);
  std::string returned_columns;
  std::string target_only_names;
  std::string target_only_values;
  for (const auto& [index, column] : std::views::enumerate(plan.target_only_columns)) {
    returned_columns += fmt::format(", t.{} o{}", quote_postgres_identifier(column.name), index);
    target_only_names += ", " + quote_postgres_identifier(column.name);
    target_only_values += fmt::format(", v.o{}", index);
  }
  // A FULL JOIN cannot be a nested loop. The count makes every delete precede the first insert.
  statement result = build_unprepared_statement(
      fmt::format("WITH {0}, deleted AS ({1} RETURNING m.ordinal, true is_matched{2}), "
                  "moved AS MATERIALIZED (SELECT * FROM v FULL JOIN deleted USING (ordinal) "
                  "WHERE (SELECT count(*) FROM deleted) >= 0), "
                  "unmatched AS (INSERT INTO {3} ({4}) OVERRIDING SYSTEM VALUE SELECT {5} FROM moved v "
                  "WHERE is_matched IS NULL) "
                  "INSERT INTO {3} ({4}{6}) OVERRIDING SYSTEM VALUE SELECT {5}{7} FROM moved v WHERE is_matched",
                  build_matches(plan, keys, arrays), build_delete_of_matches(plan), returned_columns,
                  plan.table.name.to_sql(), format_column_names(fields), join(build_typed_values(fields, 'c'), ", "),
                  target_only_names, target_only_values),
      plan, keys);
  append_array_parameters(result, fields, rows);
  return result;
}

statement count_keyless_rows(const table_plan& plan, encoded_list keys) {
  return build_unprepared_statement(
      fmt::format("WITH {} SELECT group_number::text, row_count::text FROM (SELECT ordinal, "
                  "dense_rank() OVER (ORDER BY image, documents::text) group_number, "
                  "count(row_id) OVER (PARTITION BY image, documents::text) row_count FROM candidates) c "
                  "WHERE ordinal IS NOT NULL ORDER BY ordinal",
                  build_candidates(plan, keys, build_unnest_list(get_key_fields(plan), 'k'))),
      plan, keys);
}

}  // namespace penstock::postgres
