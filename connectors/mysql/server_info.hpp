#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "connectors/mysql/session.hpp"
#include "schema/model/dialect.hpp"
#include "schema/model/position.hpp"

namespace penstock::mysql {

// The source's version, settings and clock offset, read once for each run of a task.
struct server_info {
  dialect sql_dialect;
  std::string identity;
  std::map<std::string, std::string> variables;
  std::map<std::uint32_t, std::string> collations;
  std::chrono::nanoseconds round_trip{};
  std::chrono::microseconds clock_offset{};  // the server's clock minus this machine's

  // Returns an empty string if the server has no such variable.
  [[nodiscard]] std::string get_variable(const std::string& name) const;
  [[nodiscard]] bool is_on(const std::string& name) const { return is_one_of(get_variable(name), "on 1 yes"); }
  // OceanBase and PolarDB-X ("TDDL", "-PXC-") write the binlog after the commit, so a SELECT can see transactions
  // beyond its end.
  [[nodiscard]] bool has_async_binlog() const {
    return std::ranges::any_of(std::array{"OceanBase", "TDDL", "-PXC-"},
                               [&](const char* marker) { return get_variable("version").contains(marker); });
  }
  [[nodiscard]] bool has_gtids() const { return sql_dialect.is_mariadb || is_on("gtid_mode"); }
};

server_info read_server_info(session& source);

struct binlog_status {
  position end_position;  // without GTIDs
  std::vector<std::string> do_databases;
  std::vector<std::string> ignored_databases;
};

// Throws user_error if the server writes no binlog.
binlog_status read_binlog_status(session& source, const server_info& source_info);
inline binlog_coordinate read_binlog_end(session& source, const server_info& source_info) {
  return read_binlog_status(source, source_info).end_position.get_coordinate();
}
// Returns the end of the binlog, with a GTID set that includes at least every transaction before it.
position read_binlog_end_with_gtids(session& source, const server_info& source_info);
gtid_set read_executed_gtids(session& source, const server_info& source_info);
// Returns the GTID set that was executed before `file` began.
gtid_set read_gtids_before(session& source, const std::string& file);
// Returns the end position of each binlog file, oldest first.
std::vector<position> list_binlogs(session& source);

}  // namespace penstock::mysql
