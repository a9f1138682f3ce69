#include "tests/support/servers.hpp"

#include <re2/re2.h>

namespace penstock::testing {
namespace {

string_list split_statements(absl::string_view script) {
  static const RE2 statement(R"re((?s)((?:-- [^\n]*|'(?:[^'\\]|\\.)*'|"[^"]*"|`[^`]*`|\$\$.*?\$\$|[^;])+);*)re",
                             RE2::Latin1);
  string_list statements;
  for (std::string sql; RE2::Consume(&script, statement, &sql);) {
    if (!RE2::FullMatch(sql, R"((?:\s|-- [^\n]*)*)")) statements.push_back(sql);
  }
  return statements;
}

template <class session>
std::string run_statements(session& server, std::string_view script) {
  result_rows rows;
  for (const std::string& sql : split_statements(script)) {
    try {
      rows = server.query(sql);
    } catch (const user_error& error) {
      throw user_error(fmt::format("{}, in: {:.300}", error.what(), sql));
    }
  }
  return join(rows, "; ", [](const result_row& row) {
    return join(row.cells, "|", [](const auto& cell) { return cell.value_or(""); });
  });
}

}  // namespace

std::string run_script(mysql::session& source, std::string_view script) { return run_statements(source, script); }

std::unique_ptr<mysql::session> servers::connect_source(const std::string& database) const {
  if (source.empty())
    throw std::runtime_error(
        "PENSTOCK_TEST_SOURCE and PENSTOCK_TEST_TARGET must name two servers; ./dev test sets them");
  auto session = std::make_unique<mysql::session>(mysql::endpoint::parse(source), std::stop_token());
  session->query("SET sql_mode = DEFAULT, time_zone = DEFAULT, character_set_results = utf8mb4");
  if (!database.empty()) session->query("USE " + quote_mysql_identifier(database));
  return session;
}

std::unique_ptr<postgres::session> servers::connect_target(const std::string& database) const {
  return std::make_unique<postgres::session>(postgres::endpoint::parse(target).with_database(database),
                                             std::stop_token());
}

std::string servers::run_on_source(std::string_view script, const std::string& database) const {
  return run_statements(*connect_source(database), script);
}

std::string servers::run_on_target(std::string_view script, const std::string& database) const {
  return run_statements(*connect_target(database), script);
}

bool servers::matches_source(std::string_view terms) const {
  const mysql::server_info info = get_server_info();
  return std::ranges::any_of(split(terms, ' '), [&](const std::string& term) {
    if (term.ends_with("gtid")) return info.is_on("gtid_mode") == (term == "gtid");
    std::uint32_t major = 0;
    std::uint32_t minor = 0;
    RE2::PartialMatch(term, R"((\d+)\.(\d+))", &major, &minor);
    return term.starts_with("mariadb") == info.sql_dialect.is_mariadb &&
           (info.sql_dialect.version < (major * 10000) + (minor * 100)) == term.contains('<');
  });
}

void servers::clear() const {
  const auto session = connect_source("");
  for (const result_row& row : session->query("XA RECOVER"))
    session->query("XA ROLLBACK " + quote_mysql_string(row[3]));
  run_statements(
      *session,
      "SET foreign_key_checks = 0; DROP DATABASE IF EXISTS acc; DROP DATABASE IF EXISTS acc2; CREATE DATABASE acc "
      "CHARSET utf8mb4; CREATE DATABASE acc2 CHARSET utf8mb4");
  run_on_target(
      "DROP DATABASE IF EXISTS acc WITH (FORCE); DROP DATABASE IF EXISTS acc2 WITH (FORCE); CREATE DATABASE acc",
      "postgres");
}

dedicated_server::dedicated_server(std::string name, string_list options)
    : name_(std::move(name)), options_(std::move(options)) {
  start();
}

dedicated_server::~dedicated_server() {
  try {
    std::ignore = run_command_checked({"down"});
  } catch (const std::exception& error) {
    std::ignore = std::fputs(error.what(), stderr);
  }
}

process_result dedicated_server::run_command_checked(string_list arguments) const {
  arguments.insert(arguments.begin(), PENSTOCK_ROOT "/testenv/servers");
  const process_result result = process(arguments, {"PENSTOCK_SERVERS=" + directory_.path.string()}).wait(900s);
  if (result.status != 0) throw std::runtime_error(result.err);
  return result;
}

void dedicated_server::start() {
  string_list arguments{"up", name_};
  arguments.insert(arguments.end(), options_.begin(), options_.end());
  url = trim(run_command_checked(arguments).out);
}

void dedicated_server::crash() { std::ignore = run_command_checked({"crash", name_}); }

std::string get_source_server_name() {
  const dialect server = servers().get_server_info().sql_dialect;
  if (server.is_mariadb) return server.version >= 110000 ? "mariadb-11.8" : "mariadb-10.11";
  if (server.version < 80400) return server.version < 80000 ? "mysql-5.7" : "mysql-8.0";
  return server.version < 90000 ? "mysql-8.4" : "mysql-9.6";
}

}  // namespace penstock::testing
