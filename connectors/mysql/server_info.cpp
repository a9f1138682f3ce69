#include "connectors/mysql/server_info.hpp"

#include <fmt/format.h>
#include <mysql.h>
#include <re2/re2.h>

namespace penstock::mysql {
namespace {

constexpr std::string_view variable_names =
    "version server_uuid server_id lower_case_table_names log_bin binlog_format binlog_row_image gtid_mode sync_binlog "
    "explicit_defaults_for_timestamp log_slave_updates log_replica_updates binlog_expire_logs_seconds expire_logs_days "
    "binlog_expire_logs_auto_purge innodb_native_foreign_keys max_allowed_packet version_comment basedir "
    "log_bin_basename aurora_version aad_auth_only pxc_strict_mode wsrep_on old_mode";

std::uint32_t parse_version(const std::string& text) {
  std::uint32_t major = 0;
  std::uint32_t minor = 0;
  std::uint32_t patch = 0;
  RE2::PartialMatch(text, R"(^(\d+)\.(\d+)\.(\d+))", &major, &minor, &patch);
  return (major * 10000) + (minor * 100) + patch;
}

}  // namespace

std::string server_info::get_variable(const std::string& name) const {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

server_info read_server_info(session& source) {
  server_info source_info;
  const std::string names = join(split(variable_names, ' '), ", ", quote_mysql_string);
  for (const result_row& row : source.query(fmt::format("SHOW GLOBAL VARIABLES WHERE Variable_name IN ({})", names))) {
    source_info.variables[row[0]] = row[1];
  }
  // A proxy such as Vitess announces itself here, and may return the variables of the server behind it.
  source_info.variables["handshake_version"] = mysql_get_server_info(source.get_handle());
  source_info.identity = source.is_mariadb() ? "server_id " + source_info.get_variable("server_id")
                                             : source_info.get_variable("server_uuid");
  dialect& sql_dialect = source_info.sql_dialect;
  sql_dialect.is_mariadb = source.is_mariadb();
  sql_dialect.version = parse_version(source_info.get_variable("version"));
  sql_dialect.folds_table_names = is_one_of(source_info.get_variable("lower_case_table_names"), "1 2");
  sql_dialect.utf8_means_utf8mb4 = sql_dialect.is_mariadb && sql_dialect.version >= 100601 &&
                                   !source_info.get_variable("old_mode").contains("UTF8_IS_UTF8MB3");
  for (const result_row& row : source.query("SHOW CHARACTER SET")) {
    sql_dialect.charsets[canonicalize_charset_name(row[0])] = {canonicalize_charset_name(row[2]),
                                                               static_cast<std::uint32_t>(row.get_number(3))};
  }
  const bool has_full_names = sql_dialect.is_mariadb && sql_dialect.version >= 101001;
  for (const result_row& row :
       source.query(has_full_names
                        ? "SELECT full_collation_name, id FROM information_schema.collation_character_set_applicability"
                        : "SELECT collation_name, id FROM information_schema.collations")) {
    source_info.collations[static_cast<std::uint32_t>(row.get_number(1))] = canonicalize_charset_name(row[0]);
  }
  const auto request_time = std::chrono::steady_clock::now();
  const std::chrono::microseconds server_time(
      source.query("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS UNSIGNED)").at(0).get_number(0));
  source_info.round_trip = std::chrono::steady_clock::now() - request_time;
  source_info.clock_offset = server_time - std::chrono::duration_cast<std::chrono::microseconds>(
                                               std::chrono::system_clock::now().time_since_epoch());
  return source_info;
}

binlog_status read_binlog_status(session& source, const server_info& source_info) {
  const bool has_binary_log_status = !source_info.sql_dialect.is_mariadb && source_info.sql_dialect.version >= 80200;
  const result_rows rows = source.query(has_binary_log_status ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS");
  if (rows.empty()) throw user_error("binary logging is disabled on the source; restart it with log_bin");
  return {.end_position = {.file = rows[0][0], .offset = rows[0].get_number(1)},
          .do_databases = split(rows[0][2], ','),
          .ignored_databases = split(rows[0][3], ',')};
}

gtid_set read_executed_gtids(session& source, const server_info& source_info) {
  if (!source_info.has_gtids()) return {};
  return gtid_set::parse(
      source.query_value(source.is_mariadb() ? "SELECT @@global.gtid_binlog_pos" : "SELECT @@global.gtid_executed"));
}

position read_binlog_end_with_gtids(session& source, const server_info& source_info) {
  position end_position = read_binlog_status(source, source_info).end_position;
  if (!source_info.has_gtids()) return end_position;
  // A logged but uncommitted GTID is in gtid_owned. Reading that before gtid_executed cannot miss one that commits.
  std::string owned = source.is_mariadb() ? "" : source.query_value("SELECT @@global.gtid_owned");
  RE2::GlobalReplace(&owned, R"(#\d+)", "");
  const std::string executed = read_executed_gtids(source, source_info).to_text();
  end_position.gtids = gtid_set::parse(executed + (owned.empty() || executed.empty() ? "" : ",") + owned);
  return end_position;
}

gtid_set read_gtids_before(session& source, const std::string& file) {
  for (const result_row& row : source.query("SHOW BINLOG EVENTS IN " + quote_mysql_string(file) + " LIMIT 3")) {
    if (row[2] == "Previous_gtids") return gtid_set::parse(row[5]);
    if (row[2] == "Gtid_list") return gtid_set::parse(row[5].substr(1, row[5].size() - 2));
  }
  return {};
}

std::vector<position> list_binlogs(session& source) {
  std::vector<position> files;
  for (const result_row& row : source.query("SHOW BINARY LOGS"))
    files.push_back({.file = row[0], .offset = row.get_number(1)});
  return files;
}

}  // namespace penstock::mysql
