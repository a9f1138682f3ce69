// SHOW CREATE TABLE prints '?' for an emoji in an ENUM or SET value. penstock has to find the real text without
// writing to the source's binlog.
#include "connectors/mysql/introspection.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

constexpr const char* create_table_sql =
    "CREATE TABLE t(id INT PRIMARY KEY, e ENUM('plain', '😀', 'why?', 'a😁') NOT NULL DEFAULT 'why?', "
    "s SET('?', 'x', '🙂'), v VARCHAR(5) NOT NULL DEFAULT '?😀') CHARSET utf8mb4 COLLATE utf8mb4_bin";

void check_definition(const std::string& url, const dialect& server) {
  mysql::session session(mysql::endpoint::parse(url), {});
  const source_name name{"acc", "t"};
  const source_table table = mysql::read_definitions(session, {&name, 1}, server).at(0).value();
  CHECK(table.column("e").type.enum_values == string_list{"plain", "😀", "why?", "a😁"});
  CHECK(table.column("s").type.enum_values == string_list{"?", "x", "🙂"});
  CHECK(std::ranges::contains(string_list{"?😀", to_hex("?😀")}, table.column("v").default_value.text));
}

}  // namespace

TEST_CASE_METHOD(task, "reading ENUM values moves neither the binlog position nor the GTID set", "[servers][ddl]") {
  run_on_source(create_table_sql);
  const mysql::server_info info = get_server_info();
  const auto read_position = [&] {
    // The server logs the DROP of a leftover temporary table only when its connection ends.
    while (run_on_source("SELECT COUNT(*) FROM information_schema.processlist WHERE db = 'information_schema'") !=
           "0") {
    }
    const position end = mysql::read_binlog_end_with_gtids(*connect_source(), info);
    return fmt::format("{}:{} {}", end.file, end.offset, end.gtids.to_text());
  };
  for (const char* binlog_format : {"ROW", "MIXED", "STATEMENT"}) {
    CAPTURE(binlog_format);
    const std::string position_before = read_position();
    run_on_source(fmt::format("SET GLOBAL binlog_format = {}", binlog_format));
    std::ignore = run_command("check");
    CHECK_NOTHROW(check_definition(source, info.sql_dialect));
    run_on_source("SET GLOBAL binlog_format = ROW");
    CHECK(read_position() == position_before);
  }
}

TEST_CASE_METHOD(task, "the SELECT privilege is enough to read ENUM values", "[servers][ddl]") {
  run_on_source(create_table_sql);
  run_on_source("DROP USER IF EXISTS enum_reader; CREATE USER enum_reader; GRANT SELECT ON acc.* TO enum_reader");
  const std::string url = "mysql://enum_reader" + source.substr(source.rfind('@'));
  const dialect server = get_server_info().sql_dialect;
  if (matches_source("mysql<8.0")) {  // which can read only the values that a row has
    CHECK_THROWS_WITH(check_definition(url, server), ContainsSubstring("no row has this value"));
    run_on_source("INSERT INTO t(id, e, s) VALUES (1, 2, 7), (2, 3, 0), (3, 4, 0)");
  }
  CHECK_NOTHROW(check_definition(url, server));
  run_on_source("DROP USER enum_reader");
}

}  // namespace penstock::testing
