#include "sync/destinations/postgres/cascade_executor.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "schema/plan/value_ambiguity.hpp"
#include "schema/sql/literals.hpp"

namespace penstock {
namespace {

constexpr std::size_t rows_per_fetch = 1000;
constexpr std::size_t long_value_bytes = 500;  // may exceed the index entry limit, so it is not deferred

std::string encode_cells(const result_row& row, std::size_t first, std::size_t count) {
  byte_buffer fields;
  for (const auto& cell : std::span(row.cells).subspan(first, count)) {
    fields.append_big_endian(cell ? static_cast<std::int32_t>(cell->size()) : null_field);
    if (cell) fields.append(*cell);
  }
  return std::string(fields.view());
}

std::vector<std::string_view> make_views(const std::vector<std::string>& keys) { return {keys.begin(), keys.end()}; }

// The fields of `key` as MySQL expressions that compare as the source columns do.
std::vector<std::string> format_mysql_values(const postgres::field_list& fields, std::string_view key,
                                             bool restores_nul) {
  std::vector<std::string> values;
  byte_reader reader(key);
  for (const field_plan* field : fields) {
    std::string content(read_field(reader).substr(sizeof(std::int32_t)));
    if (restores_nul && postgres::is_collated(field)) boost::replace_all(content, nul_substitute, std::string(1, '\0'));
    values.push_back(postgres::is_collated(field) ? format_mysql_collated_text(content, field->encoder->get_source())
                                                  : fmt::format("x'{}'", to_hex(content)));
  }
  return values;
}

// Queries the source for the `candidates` that equal a key of `step` under its collations.
std::vector<std::string_view> find_values_equal_to_keys(apply_session& session, const postgres::cascade_step& step,
                                                        const std::vector<std::string>& candidates) {
  const postgres::field_list fields = postgres::get_fields(step.child, step.link.child_columns);
  std::vector<std::string> source_columns;
  for (const field_plan* field : fields) source_columns.push_back(step.child.source.columns[field->source].name);
  // Most collations ignore NUL, so the comparison needs the original character.
  const bool restores_nul =
      std::ranges::any_of(candidates,
                          [](const std::string& candidate) { return candidate.contains(nul_substitute); }) &&
      (step.child.is_key_table || session.get_store().has_substituted_values(step.child.source.name, source_columns));
  const std::string names =
      join(std::views::iota(0UZ, fields.size()), ", ", [](auto i) { return fmt::format("c{}", i); });
  std::vector<std::string> rows;
  for (const std::string& candidate : candidates) {
    std::string& row = rows.emplace_back(fmt::format("SELECT {} n", rows.size()));
    for (const auto& [i, value] : std::views::enumerate(format_mysql_values(fields, candidate, restores_nul)))
      row += fmt::format(", {} c{}", value, i);
  }
  std::vector<std::string_view> matches;
  for (const auto keys : step.keys | std::views::chunk(rows_per_fetch)) {
    const auto format_key_tuple = [&](std::string_view key) {
      return '(' + join(format_mysql_values(fields, key, restores_nul), ", ") + ')';
    };
    // LIMIT prevents the server from pushing the IN list down into each SELECT of the union.
    for (const result_row& row : session.get_source().query(
             fmt::format("SELECT n FROM ({} LIMIT {}) c WHERE ({}) IN ({})", join(rows, " UNION ALL "), rows.size(),
                         names, join(keys, ", ", format_key_tuple))))
      matches.push_back(candidates.at(row.get_number(0)));
  }
  return matches;
}

// A cascading update assigns only the columns that it changes, so the others keep their values from `child_value`.
std::string build_replacement(std::string_view child_value, const postgres::cascade_step& step) {
  std::string result;
  byte_reader child_fields(child_value);
  byte_reader before(step.keys[0]);
  for (byte_reader after(step.replacement); !after.empty();) {
    const std::string_view child_field = read_field(child_fields);
    const std::string_view new_field = read_field(after);
    result += read_field(before) == new_field ? child_field : new_field;
  }
  return result;
}

}  // namespace

void cascade_executor::run(const cascade_link& link, change_kind action, postgres::encoded_list keys,
                           std::string_view replacement, binlog_coordinate transaction_start) {
  std::set<std::pair<const cascade_link*, change_kind>> visited;
  create_collation_lookup_indexes(link, action, visited);
  run_recursively(link, action, keys, replacement, transaction_start);
}

void cascade_executor::create_collation_lookup_indexes(const cascade_link& link, change_kind action,
                                                       std::set<std::pair<const cascade_link*, change_kind>>& visited) {
  const auto destination = routes_.applies(link, action) ? scope_.find_apply_target(link.child) : std::nullopt;
  if (!destination || !visited.emplace(&link, action).second) return;
  if (postgres::has_text_key(*destination->plan, link) && indexed_links_.insert(&link).second)
    session_.get_target().defer({postgres::create_collation_lookup_index(*destination->plan, link)});
  for (const auto& [triggered, triggered_action] : routes_.get_triggered_actions(link, action))
    create_collation_lookup_indexes(*triggered, triggered_action, visited);
}

void cascade_executor::run_recursively(const cascade_link& link, change_kind action, postgres::encoded_list keys,
                                       std::string_view replacement, binlog_coordinate transaction_start) {
  if (keys.empty() || !routes_.applies(link, action)) return;
  const auto destination = scope_.find_apply_target(link.child);
  if (!destination) {
    for (const std::string_view key : keys) {
      scope_.append_to_backlog({.kind = action,
                                .link = link.foreign_key_index,
                                .object = link.child,
                                .at = transaction_start,
                                .key = key,
                                .row = replacement});
    }
    return;
  }
  const bool leaves_filter = action == change_kind::cascade_null && link.filter_rejects_null;
  const postgres::cascade_step step{*destination->plan, link, leaves_filter ? change_kind::cascade_delete : action,
                                    keys, replacement};
  // Collation-equal values first: after the exact update, the updated rows could be mistaken for them.
  if (postgres::has_text_key(step.child, link)) run_for_collation_equal_values(step, transaction_start);
  run_for_exact_values(step, transaction_start);
}

void cascade_executor::fetch_all(const std::string& cursor, result_rows rows,
                                 const std::function<void(const result_rows&)>& on_rows) {
  while (true) {
    on_rows(rows);
    if (rows.size() < rows_per_fetch) break;
    rows = std::move(session_.get_target().run({postgres::build_fetch(cursor, rows_per_fetch)})[0].rows);
  }
  session_.get_target().defer({"CLOSE " + cursor});
}

void cascade_executor::run_for_exact_values(const postgres::cascade_step& step, binlog_coordinate transaction_start) {
  auto triggered_actions = routes_.get_triggered_actions(step.link, step.action);
  // In a filtered table, a delete may only remove a row from the filter.
  std::erase_if(triggered_actions, [&](const auto& triggered) {
    return step.child.filter || !routes_.applies(*triggered.first, triggered.second) ||
           !routes_.at(step.link.child).can_cascade_to(routes_.at(triggered.first->child));
  });
  postgres::session& target = session_.get_target();
  target.defer(postgres::force_index_plans(true));
  // A cursor reads the snapshot from when it was declared, so it returns the rows as they were before the step.
  std::vector<std::string> cursors;
  std::vector<postgres::statement> fetches;
  for (const auto& [triggered, action] : triggered_actions) {
    const std::string& cursor = cursors.emplace_back(fmt::format("cascade_{}", ++cursor_count_));
    target.defer(postgres::declare_cascade_cursor(step, *triggered, *routes_.at(triggered->child).plan, cursor));
    fetches.push_back(postgres::build_fetch(cursor, rows_per_fetch));
  }
  if (step.action == change_kind::cascade_update && step.child.has_key && step.child.allows_row_mismatch)
    target.defer(postgres::delete_cascade_conflicts(step));
  target.defer(postgres::apply_cascade(step));
  if (triggered_actions.empty() && step.replacement.size() < long_value_bytes) return;
  std::vector<postgres::statement_result> replies;
  try {
    replies = target.run(std::move(fetches));
  } catch (const postgres::server_error& error) {
    if (error.is_program_limit_exceeded())
      throw index_entry_too_large_error(error.info, routes_.at(step.link.child).plan->table.name);
    throw;
  }
  for (std::size_t i = 0; i < triggered_actions.size(); ++i) {
    const auto [triggered, action] = triggered_actions[i];
    const std::size_t column_count = triggered->child_columns.size();
    fetch_all(cursors[i], std::move(replies[i].rows), [&](const result_rows& rows) {
      std::vector<std::string> keys;
      for (const result_row& row : rows) {
        keys.push_back(encode_cells(row, 0, column_count));
        if (action == change_kind::cascade_update)
          run_recursively(*triggered, action, make_views(std::exchange(keys, {})),
                          encode_cells(row, column_count, column_count), transaction_start);
      }
      run_recursively(*triggered, action, make_views(keys), "", transaction_start);
    });
  }
}

void cascade_executor::run_for_collation_equal_values(const postgres::cascade_step& step,
                                                      binlog_coordinate transaction_start) {
  postgres::session& target = session_.get_target();
  const std::string cursor = fmt::format("cascade_{}", ++cursor_count_);
  target.defer(postgres::force_index_plans(true));
  target.defer(postgres::find_collation_equal_values(step, cursor));
  fetch_all(cursor, std::move(target.run({postgres::build_fetch(cursor, rows_per_fetch)})[0].rows),
            [&](const result_rows& rows) {
              if (rows.empty()) return;
              std::vector<std::string> candidates;
              for (const result_row& row : rows) candidates.push_back(encode_cells(row, 0, row.cells.size()));
              const auto equal_values = find_values_equal_to_keys(session_, step, candidates);
              if (step.replacement.empty()) {
                if (!equal_values.empty())
                  run_for_exact_values({step.child, step.link, step.action, equal_values, ""}, transaction_start);
                return;
              }
              // An update step takes one key at a time.
              for (const std::string_view& child_value : equal_values) {
                const std::string replacement = build_replacement(child_value, step);
                if (replacement != child_value)
                  run_for_exact_values({step.child, step.link, step.action, {&child_value, 1}, replacement},
                                       transaction_start);
              }
            });
}

}  // namespace penstock
