#pragma once

#include "connectors/mysql/server_info.hpp"
#include "connectors/postgres/session.hpp"
#include "tests/support/process.hpp"

namespace penstock::testing {

// Two disposable servers, as URLs without a database. Tests drop `acc` and `acc2` on them and change global settings.
struct servers {
  std::string source = get_environment_variable("PENSTOCK_TEST_SOURCE");
  std::string target = get_environment_variable("PENSTOCK_TEST_TARGET");

  // The source session has the server's default settings, like an application's.
  [[nodiscard]] std::unique_ptr<mysql::session> connect_source(const std::string& database = "acc") const;
  [[nodiscard]] std::unique_ptr<postgres::session> connect_target(const std::string& database = "acc") const;

  // Each runs a script on a new connection, and returns the last statement's rows as "a|b; c|d".
  std::string run_on_source(std::string_view script, const std::string& database = "acc") const;
  std::string run_on_target(std::string_view script, const std::string& database = "acc") const;

  [[nodiscard]] mysql::server_info get_server_info() const { return mysql::read_server_info(*connect_source("")); }

  // Whether any space-separated term matches: mysql or mariadb, optionally with >=VERSION or <VERSION; gtid; no-gtid.
  [[nodiscard]] bool matches_source(std::string_view terms) const;

  // Recreates `acc` on both servers and `acc2` on the source.
  void clear() const;
};

std::string run_script(mysql::session& source, std::string_view script);

// A server that testenv/servers starts for a single test, which may kill, restart or configure it.
class dedicated_server {
 public:
  explicit dedicated_server(std::string name, string_list options = {});
  dedicated_server(const dedicated_server&) = delete;
  dedicated_server& operator=(const dedicated_server&) = delete;
  ~dedicated_server();

  void start();
  void crash();
  // Takes effect at the next start.
  void add_option(std::string option) { options_.push_back(std::move(option)); }

  std::string url;

 private:
  [[nodiscard]] process_result run_command_checked(string_list arguments) const;

  temporary_directory directory_;
  std::string name_;
  string_list options_;
};

// Returns the testenv/servers name for the flavor and version of the source under test.
std::string get_source_server_name();

}  // namespace penstock::testing
