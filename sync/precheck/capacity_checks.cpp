#include "sync/precheck/capacity_checks.hpp"

#include "connectors/postgres/introspection.hpp"
#include "sync/precheck/table_checks.hpp"

namespace penstock {
namespace {

using enum check_status;

constexpr std::size_t max_columns = 1600;
constexpr std::size_t max_row_bytes = 8160;
constexpr std::size_t row_header_bytes = 24;
// TOAST moves only longer values out of the row.
constexpr std::size_t max_inline_bytes = 24;

struct connection_limit {
  std::string setting;
  std::size_t limit = 0;
  std::size_t used_count = 0;  // by all clients, where the server shows it
  bool is_per_database = false;
};

// A run opens fixed_count + workers * count_per_worker connections to a server.
struct connection_demand {
  std::size_t fixed_count = 0;
  std::size_t count_per_worker = 1;
};

std::vector<connection_limit> read_source_limits(mysql::session& source) {
  // The session value is the account's limit if it has one, and otherwise the global value.
  const std::vector<std::string> queries{"SELECT @@global.max_connections, @@session.max_user_connections",
                                         "SHOW GLOBAL STATUS LIKE 'Threads\\_connected'"};
  const std::vector<result_rows> results = source.query_each(queries);
  if (results.size() < queries.size()) return {};
  const result_row& settings = results[0].at(0);
  std::vector<connection_limit> limits{
      {"max_connections", settings.get_number(0), results[1].empty() ? 0 : results[1][0].get_number(1)},
      {"max_user_connections of " + mysql::read_current_account(source), settings.get_number(1)}};
  std::erase_if(limits, [](const connection_limit& entry) { return entry.limit == 0; });
  return limits;
}

// Superusers are exempt from the limits of roles and databases, and may use the reserved slots.
std::vector<connection_limit> read_target_limits(postgres::session& target, const std::string& database) {
  const result_rows rows = target.query(R"(
    WITH account AS (SELECT * FROM pg_roles WHERE rolname = session_user),
      clients AS (SELECT usesysid, datid FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL)
    SELECT 'max_connections minus the reserved connections', current_setting('max_connections')::int -
        (SELECT coalesce(sum(setting::int), 0) FROM pg_settings WHERE name ~ 'reserved_connections$' AND NOT rolsuper),
        (SELECT count(*) FROM clients), false FROM account
    UNION ALL SELECT 'CONNECTION LIMIT of role ' || quote_ident(rolname), rolconnlimit,
        (SELECT count(*) FROM clients WHERE usesysid = account.oid), false FROM account
        WHERE rolconnlimit >= 0 AND NOT rolsuper
    UNION ALL SELECT 'CONNECTION LIMIT of database ' || quote_ident(datname), datconnlimit,
        (SELECT count(*) FROM clients WHERE datid = d.oid), true FROM pg_database d, account
        WHERE datname = $1 AND datconnlimit >= 0 AND NOT rolsuper)",
                                        {database});
  std::vector<connection_limit> limits;
  for (const result_row& row : rows) limits.push_back({row[0], row.get_number(1), row.get_number(2), row.get_bool(3)});
  return limits;
}

// `reusable_count` is the number of used connections that are this task's.
check_result compare_with_limits(const std::string& item, const std::vector<connection_limit>& limits,
                                 connection_demand demand, std::size_t worker_count, std::size_t reusable_count) {
  const std::size_t required_count = demand.fixed_count + (worker_count * demand.count_per_worker);
  const std::string requirement = fmt::format("up to {} are needed with workers: {}", required_count, worker_count);
  check_result result{item, pass, requirement};
  for (const connection_limit& entry : limits) {
    if (entry.limit < required_count) {
      const std::size_t max_workers =
          (entry.limit - std::min(entry.limit, demand.fixed_count)) / demand.count_per_worker;
      return {item, fail,
              fmt::format("{}, but {} is {}; raise that limit{}", requirement, entry.setting, entry.limit,
                          max_workers == 0 ? "" : fmt::format(", or set workers: {} in the task file", max_workers))};
    }
    const std::size_t foreign_count = entry.used_count - std::min(entry.used_count, reusable_count);
    if (foreign_count + required_count > entry.limit) {
      result = {item, warn,
                fmt::format("{}, but {} is {} and other clients use {}; raise that limit, or lower workers",
                            requirement, entry.setting, entry.limit, foreign_count)};
    }
  }
  return result;
}

// The space that a non-NULL value occupies in a heap tuple.
struct stored_size {
  std::size_t min_bytes = 0;
  std::size_t max_bytes = 0;
  std::size_t alignment = 1;
};

stored_size get_stored_size(const target_type& type) {
  using enum wire_format;
  const auto get_variable_size = [&](std::size_t min_bytes, std::size_t payload_bytes) -> stored_size {
    return {min_bytes, type.length == 0 ? max_inline_bytes : std::min(min_bytes + payload_bytes, max_inline_bytes)};
  };
  switch (type.format) {
    case boolean: return {1, 1, 1};
    case int2: return {2, 2, 2};
    case int4:
    case float4:
    case date: return {4, 4, 4};
    case int8:
    case float8:
    case timestamp:
    case timestamptz:
    case time: return {8, 8, 8};
    case interval: return {16, 16, 8};
    case uuid: return {16, 16, 1};
    case numeric: return get_variable_size(3, ((std::size_t{type.length} / 4) + 2) * 2);
    case bit: return get_variable_size(5, (std::size_t{type.length} + 7) / 8);
    case text: return get_variable_size(1, std::size_t{type.length} * 4);
    default: return {1, max_inline_bytes};
  }
}

// The size of a row without NULLs in which every value has the size that `value_bytes` selects.
std::size_t compute_row_bytes(const target_table& table, std::size_t stored_size::* value_bytes) {
  std::size_t row_bytes = row_header_bytes;
  for (const target_column& column : table.columns) {
    const stored_size size = get_stored_size(column.type);
    row_bytes = ((row_bytes + size.alignment - 1) / size.alignment * size.alignment) + size.*value_bytes;
  }
  return row_bytes;
}

}  // namespace

void check_connection_limits(task_connections& connections, const task_preview& preview, bool follows_binlog,
                             check_report& report) {
  const std::size_t database_count = std::max<std::size_t>(preview.databases.size(), 1);
  const std::size_t worker_count =
      std::max(get_worker_count(connections.spec.tuning, connections.get_server_info().round_trip), database_count);
  const bool has_runner = connections.get_store().has_runner();
  const auto get_reusable_count = [&](std::size_t precheck_count) { return has_runner ? SIZE_MAX : precheck_count; };

  // The supervisor has one connection. Each target database adds one for metadata, two for lock monitoring and one for
  // the binlog. A consistent snapshot opens one more reader for each worker.
  const connection_demand source_demand{1 + (4 * database_count),
                                        follows_binlog && !list_consistent_snapshot_tables(preview).empty() ? 2U : 1U};
  report.items.push_back(compare_with_limits("source connections", read_source_limits(connections.get_source()),
                                             source_demand, worker_count, get_reusable_count(1)));

  // Each target database has a writer and a state connection. One more serves the console or another command.
  const connection_demand target_demand{1 + (2 * database_count)};
  const auto target = postgres::connect_to_any_database(
      connections.spec.target.with_database(connections.get_state_database()), connections.stop);
  std::vector<connection_limit> limits;
  for (const std::string& database : std::views::keys(preview.databases)) {
    for (connection_limit& entry : read_target_limits(*target, database)) {
      // A database's limit applies only to its share of the connections.
      if (entry.is_per_database && database_count > 1 && entry.limit >= 3 + (worker_count / database_count)) continue;
      limits.push_back(std::move(entry));
    }
  }
  report.items.push_back(
      compare_with_limits("target connections", limits, target_demand, worker_count, get_reusable_count(2)));
}

void check_table_limits(const task_preview& preview, check_report& report) {
  std::vector<std::string> oversized_tables;
  std::vector<std::string> possibly_oversized_tables;
  for (const database_preview& database : std::views::values(preview.databases)) {
    for (const target_table_entry& table : std::views::values(database.tables.tables)) {
      if (table.is_created || table.is_preexisting) continue;
      const std::string name = table.model.name.to_text();
      const std::size_t min_bytes = compute_row_bytes(table.model, &stored_size::min_bytes);
      const std::size_t max_bytes = compute_row_bytes(table.model, &stored_size::max_bytes);
      if (table.model.columns.size() > max_columns) {
        oversized_tables.push_back(fmt::format("{} ({} columns)", name, table.model.columns.size()));
      } else if (min_bytes > max_row_bytes) {
        oversized_tables.push_back(fmt::format("{} ({} bytes per row)", name, min_bytes));
      } else if (max_bytes > max_row_bytes) {
        possibly_oversized_tables.push_back(fmt::format("{} (up to {} bytes per row)", name, max_bytes));
      }
    }
  }
  const std::string hint = "exclude the table, or drop columns or choose smaller types under columns";
  report.add_list(
      "tables too wide", fail, oversized_tables,
      fmt::format("PostgreSQL permits {} columns and {} bytes per row; {}", max_columns, max_row_bytes, hint));
  report.add_list(
      "wide rows", warn, possibly_oversized_tables,
      fmt::format("a row of more than {} bytes after TOAST stops the task; if one does, {}", max_row_bytes, hint));
}

}  // namespace penstock
