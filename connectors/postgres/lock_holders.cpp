#include "connectors/postgres/lock_holders.hpp"

#include <fmt/format.h>

namespace penstock::postgres {

std::string describe_lock_holders(session& target, const std::set<target_name>& relations) {
  const auto format_relation = [](const target_name& name) {
    return fmt::format("to_regclass({})", quote_postgres_string(name.to_sql()));
  };
  const result_rows holders = target.query(fmt::format(
      "SELECT format('session %s (%s)', pid, concat_ws(', ', 'user ' || usename, "
      "'application ' || nullif(application_name, ''), coalesce(state, backend_type))) FROM pg_stat_activity "
      "WHERE pid <> pg_backend_pid() AND datname = current_database() AND pid IN (SELECT pid FROM pg_locks WHERE "
      "granted AND relation = ANY (ARRAY[{}]::oid[])) ORDER BY xact_start LIMIT 3",
      join(relations, ", ", format_relation)));
  return join(holders, ", ", [](const result_row& row) { return row[0]; });
}

bool try_lock_table(session& target, const target_name& table) {
  target.execute({"SAVEPOINT lock_attempt"});
  try {
    target.execute({"SET LOCAL lock_timeout = 1200", "LOCK TABLE " + table.to_sql(), "SET LOCAL lock_timeout = 0",
                    "RELEASE lock_attempt"});
    return true;
  } catch (const server_error& error) {
    if (error.info.code != error_code::lock_timeout) throw;
    target.execute({"ROLLBACK TO lock_attempt", "RELEASE lock_attempt"});
    return false;
  }
}

}  // namespace penstock::postgres
