#include <catch2/catch_test_macros.hpp>

#include "connectors/mysql/binlog/event.hpp"
#include "connectors/mysql/binlog/event_types.hpp"
#include "schema/text.hpp"
#include "sync/capture/statement_reader.hpp"

namespace penstock::testing {
namespace {

constexpr const char* latin1_client = "04080008002d00";

std::string build_event_body(const std::string& status_variables_hex) {
  const std::string variables = from_hex(status_variables_hex);
  return std::string(11, '\0') + static_cast<char>(variables.size()) + '\0' + variables + '\0' + "DROP TABLE t";
}

mysql::event::query parse_query(const std::string& body, bool is_mariadb) {
  return std::get<mysql::event::query>(
      mysql::parse_event({.type = mysql::event_type::query, .body = body}, is_mariadb));
}

bool is_exact(const std::string& status_variables_hex, bool is_mariadb) {
  const mysql::server_info source{.sql_dialect = {.is_mariadb = is_mariadb}, .collations = {{8, "latin1_swedish_ci"}}};
  const std::string body = build_event_body(status_variables_hex);
  return read_statement(parse_query(body, is_mariadb), source, [](const auto&) { return std::make_shared<charset>(); })
      .is_exact;
}

}  // namespace

TEST_CASE("status variables after MariaDB's default collations and ALTER flags are read", "[unit]") {
  const std::string body = build_event_body(std::string("83022d00000921000008") + latin1_client + "8208" +
                                            "0100000000000000" + "0506" + to_hex("+09:00") + "80050000" + "ffffff");
  const mysql::event::query query = parse_query(body, true);
  CHECK(query.default_collations == decltype(query.default_collations)::value_type{{45, 2304}, {33, 2048}});
  CHECK(query.client_collation == 8);
  CHECK(query.has_no_effect);
  CHECK(query.time_zone == "+09:00");
  CHECK(query.unix_microseconds == 5);
  CHECK_FALSE(query.has_unread_settings);
  CHECK(query.sql == "DROP TABLE t");
}

TEST_CASE("a statement is inexact if an unknown status variable may hide its settings", "[unit]") {
  CHECK(is_exact(latin1_client, true));
  CHECK_FALSE(is_exact(latin1_client + std::string("9001"), true));
  CHECK(is_exact(latin1_client + std::string("1501"), false));
  CHECK_FALSE(is_exact(std::string("1501") + latin1_client, false));
}

TEST_CASE("a statement is inexact under an unknown sql_mode bit", "[unit]") {
  const std::string bit_34 = latin1_client + std::string("010000000004000000");
  CHECK(is_exact(bit_34, true));
  CHECK_FALSE(is_exact(bit_34, false));
  CHECK_FALSE(is_exact(latin1_client + std::string("010000000008000000"), true));
}

}  // namespace penstock::testing
