#include "sync/destinations/postgres/unique_conflicts.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {
namespace {

constexpr std::size_t max_listed_shards = 8;

const field_plan* find_field_by_name(const table_plan& plan, const std::string& column) {
  const auto found = std::ranges::find_if(
      plan.fields, [&](const field_plan& field) { return field.encoder && field.column.name == column; });
  return found == plan.fields.end() ? nullptr : &*found;
}

bool contains_values(mysql::session& source, const table_plan& shard, const std::vector<std::string>& columns,
                     const std::vector<std::string>& values) {
  std::string condition = "TRUE";
  for (std::size_t i = 0; i < values.size(); ++i) {
    const field_plan* field = find_field_by_name(shard, columns[i]);
    if (field == nullptr) return false;
    condition += fmt::format(" AND {} = {}", quote_mysql_identifier(shard.source.columns[field->source].name),
                             quote_mysql_string(values[i]));
  }
  try {
    return !source.query(fmt::format("SELECT 1 FROM {} WHERE {} LIMIT 1", shard.source.name.to_sql(), condition))
                .empty();
  } catch (const mysql::server_error&) {
    return false;
  }
}

// The shards that contain `values`, or all shards if fewer than two currently do.
std::string format_conflicting_shards(apply_session& session, const routing_table& routes, const table_plan& plan,
                                      const std::vector<std::string>& columns, const std::vector<std::string>& values) {
  std::vector<std::string> all_shards;
  std::vector<std::string> matching_shards;
  for (const auto& [id, other] : routes.get_routes()) {
    if (!other.plan || other.plan->table.name != routes.at(plan.id).plan->table.name) continue;
    all_shards.push_back(other.plan->source.name.to_text());
    if (!values.empty() && contains_values(session.get_source(), *other.plan, columns, values))
      matching_shards.push_back(all_shards.back());
  }
  std::vector<std::string>& listed_shards = matching_shards.size() > 1 ? matching_shards : all_shards;
  std::ranges::sort(listed_shards);
  if (listed_shards.size() > max_listed_shards) {
    listed_shards.resize(max_listed_shards);
    listed_shards.emplace_back("others");
  }
  return join(listed_shards, " and ");
}

}  // namespace

std::optional<user_error> diagnose_unique_conflict(apply_session& session, const routing_table& routes,
                                                   const table_plan& plan, const std::vector<std::string>& columns,
                                                   const std::vector<std::string>& values) {
  const std::string column_list = fmt::format("({})", join(columns, ", "));
  const std::string row_data = values.empty() ? "" : fmt::format("{} = ({:.200})", column_list, join(values, ", "));
  if (plan.is_shared && plan.shard.empty()) {
    return user_error(
        {.message = fmt::format("rows of {} have the same key {} in their merged table",
                                format_conflicting_shards(session, routes, plan, columns, values), column_list),
         .row_data = row_data,
         .hint = "make the keys distinct, or reset the task and keep the shard column"});
  }
  std::vector<std::string> source_columns;
  bool is_converted = false;
  for (const std::string& column : columns) {
    const field_plan* field = find_field_by_name(plan, column);
    if (field == nullptr) continue;
    source_columns.push_back(plan.source.columns[field->source].name);
    is_converted = is_converted || field->ambiguity == value_ambiguity::all ||
                   (field->ambiguity == value_ambiguity::non_ascii_text && !values.empty());
  }
  const bool is_substituted = session.get_store().has_substituted_values(plan.source.name, source_columns);
  if (!is_substituted && (!is_converted || plan.allows_row_mismatch)) return std::nullopt;
  return user_error(
      {.message = fmt::format("two rows of {} get the same key {} once {}", plan.source.name.to_text(), column_list,
                              is_substituted
                                  ? "a value that PostgreSQL cannot store is substituted (see _penstock.altered_values)"
                                  : "it is converted to the target's type or character set"),
       .row_data = row_data,
       .hint = "change or delete one of the rows on the source, then reload the table"});
}

}  // namespace penstock
