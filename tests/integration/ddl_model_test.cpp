// Applies DDL both to a real server and to a tracked definition, without a task. Replay must agree with the server,
// or request a reload by throwing user_error.
#include <catch2/catch_test_macros.hpp>

#include "connectors/mysql/charsets.hpp"
#include "connectors/mysql/introspection.hpp"
#include "connectors/mysql/row_reader.hpp"
#include "schema/ddl/statement.hpp"
#include "schema/ddl/table_change.hpp"
#include "schema/ddl/table_parser.hpp"
#include "tests/integration/ddl_generator.hpp"
#include "tests/support/definition_difference.hpp"
#include "tests/support/servers.hpp"

namespace penstock::testing {
namespace {

// The names of the sql_mode bits that both servers have, from bit 0.
constexpr std::string_view common_mode_names =
    "REAL_AS_FLOAT PIPES_AS_CONCAT ANSI_QUOTES IGNORE_SPACE IGNORE_BAD_TABLE_OPTIONS ONLY_FULL_GROUP_BY "
    "NO_UNSIGNED_SUBTRACTION NO_DIR_IN_CREATE POSTGRESQL ORACLE MSSQL DB2 MAXDB NO_KEY_OPTIONS NO_TABLE_OPTIONS "
    "NO_FIELD_OPTIONS MYSQL323 MYSQL40 ANSI NO_AUTO_VALUE_ON_ZERO NO_BACKSLASH_ESCAPES STRICT_TRANS_TABLES "
    "STRICT_ALL_TABLES NO_ZERO_IN_DATE NO_ZERO_DATE ALLOW_INVALID_DATES ERROR_FOR_DIVISION_BY_ZERO TRADITIONAL "
    "NO_AUTO_CREATE_USER HIGH_NOT_PRECEDENCE NO_ENGINE_SUBSTITUTION PAD_CHAR_TO_FULL_LENGTH";

enum class replay_result : std::uint8_t { rejected_by_server, reloaded, replayed };

class model_fixture : public servers {
 public:
  model_fixture() {
    clear();
    writer = connect_source();
    writer->query("SET time_zone = '+09:00', timestamp = 1600000000.654321");
  }

  [[nodiscard]] string_list list_mode_names() const {
    return split(fmt::format("{} {}", common_mode_names,
                             server.is_mariadb ? "EMPTY_STRING_IS_NULL SIMULTANEOUS_ASSIGNMENT TIME_ROUND_FRACTIONAL"
                                               : "TIME_TRUNCATE_FRACTIONAL"),
                 ' ');
  }

  bool try_set_sql_mode(const std::string& mode) {
    if (!try_statement(*writer, "SET sql_mode = " + quote_mysql_string(mode))) return false;
    const string_list names = list_mode_names();
    const string_list enabled_names = split(writer->query_value("SELECT @@sql_mode"), ',');
    mode_bits_ = 0;
    for (std::size_t bit = 0; bit < names.size(); ++bit)
      mode_bits_ |= std::ranges::contains(enabled_names, names[bit]) ? std::uint64_t{1} << bit : 0;
    return true;
  }

  [[nodiscard]] logged_statement build_statement(const std::string& sql) const {
    return {.sql = sql,
            .database = "acc",
            .mode = mode_bits_,
            .unix_microseconds = 1'600'000'000'654'321,
            .time_zone = "+09:00",
            .explicit_timestamp_defaults = info.is_on("explicit_defaults_for_timestamp")};
  }

  source_table read_definition() { return mysql::read_definitions(reader_, {&name, 1}, server).at(0).value(); }

  // Runs a CREATE TABLE or ALTER TABLE of t1 on the server and on `tracked`, and compares the results.
  replay_result check_statement(const std::string& sql) {
    if (!try_statement(*writer, sql)) return replay_result::rejected_by_server;
    const source_table actual = read_definition();
    const logged_statement statement = build_statement(sql);
    table_change change;
    try {
      if (std::holds_alternative<ddl::create_table>(classify_statement(statement, server))) {
        change.table = apply_create_table(statement, name, mysql::list_databases(reader_).at("acc"), context);
      } else {
        change = apply_alter_table(statement, tracked, context);
      }
    } catch (const user_error&) {
      tracked = actual;
      return replay_result::reloaded;
    }
    INFO(sql);
    const std::string difference = find_definition_difference(change.table, actual);
    CHECK(difference == "");
    tracked = difference.empty() ? change.table : actual;
    if (!difference.empty() || !change.unlogged_changes.empty()) return replay_result::reloaded;
    for (std::size_t i = 0; i < actual.columns.size(); ++i)
      CHECK(tracked.columns[i].type.zerofill_width == actual.columns[i].type.zerofill_width);
    for (const auto& [column, constant] : change.columns.added) check_added_values(actual, column, constant);
    return replay_result::replayed;
  }

  const source_name name{"acc", "t1"};
  const mysql::server_info info = get_server_info();
  const dialect& server = info.sql_dialect;
  const ddl_context context{server, [this](const std::string& sql) -> std::optional<std::string> {
                              try {
                                return reader_.query("SELECT " + sql).at(0).cells.at(0);
                              } catch (const mysql::server_error&) {
                                return std::nullopt;
                              }
                            }};
  std::unique_ptr<mysql::session> writer;
  source_table tracked;

 private:
  void check_added_values(const source_table& table, const std::string& column, const constant_value& expected) {
    const std::size_t index = table.get_column_index(column);
    const column_type& type = table.columns[index].type;
    const auto converter = charsets_(type.is_text() ? type.charset : "");
    mysql::read_rows(reader_, table, {&index, 1}, "LIMIT 1", [&](std::span<const value> row) {
      const std::string text = to_text(row[index], type);
      CHECK(to_text(expected.get(), type) ==
            (type.is_text() && !is_null(row[index]) ? converter->convert(text) : text));
    });
  }

  mysql::session reader_{mysql::endpoint::parse(source), {}};
  charset_source charsets_ = mysql::create_charset_source(reader_);
  std::uint64_t mode_bits_ = 0;
};

}  // namespace

TEST_CASE_METHOD(model_fixture, "replay agrees with the server under each sql_mode bit", "[servers][ddl]") {
  for (const std::string& mode : list_mode_names()) {
    if (!try_set_sql_mode(mode)) continue;
    INFO(mode);
    writer->query("DROP TABLE IF EXISTS t1");
    REQUIRE(check_statement("CREATE TABLE t1(id INT PRIMARY KEY, r REAL, d DATE, b BLOB)") == replay_result::replayed);
    writer->query("INSERT INTO t1(id) VALUES (1)");
    CHECK(check_statement(
              "ALTER TABLE t1 ADD e CHAR(3) DEFAULT '', ADD f VARCHAR(5) DEFAULT 'a\\tb', ADD g DATETIME(3) "
              "DEFAULT NOW(3), ADD h TIMESTAMP NULL DEFAULT '2020-01-02 03:04:05'") == replay_result::replayed);
    for (const char* column :
         {"i TEXT DEFAULT ''", "j TIME DEFAULT '01:02:03.9'", "k CHAR(3) DEFAULT \"id\"", "l DATE NOT NULL",
          "m CHAR(3) DEFAULT ('1' || '0')", "n INT DEFAULT (NOT 1 BETWEEN -5 AND 5)",
          "o CHAR(3) DEFAULT (CONCAT('a', NULL))", "p TINYINT DEFAULT (100 + 100)"}) {
      check_statement(fmt::format("ALTER TABLE t1 ADD {}", column));
    }
  }
}

TEST_CASE_METHOD(model_fixture, "a non-reserved keyword is a valid name of a column, index or table",
                 "[servers][ddl]") {
  constexpr std::array templates{"ALTER TABLE t1 ADD {0} INT, ADD x1 INT AFTER {0}, ADD KEY {0}({0}), ADD KEY({0}, x1)",
                                 "ALTER TABLE t1 ADD COLUMN {0} VARCHAR(3) FIRST, ADD CONSTRAINT {0} UNIQUE({0}(2))",
                                 "ALTER TABLE t1 CHANGE c1 {0} INT, RENAME KEY k1 TO {0}",
                                 "ALTER TABLE {0} MODIFY {0} BIGINT, DROP KEY {0}",
                                 "ALTER TABLE {0} DROP {0}",
                                 "ALTER TABLE {0} ALTER {0} SET DEFAULT 1, RENAME {0}",
                                 "ALTER TABLE {0} RENAME COLUMN {0} TO x1, ALTER INDEX {0} INVISIBLE",
                                 "ALTER TABLE {0} ADD CONSTRAINT {0} FOREIGN KEY {0}({0}) REFERENCES {0}({0})",
                                 "DROP INDEX {0} ON {0}",
                                 "CREATE INDEX x1 ON {0}({0})",
                                 "CREATE TABLE {0}({0} INT, x1 INT, KEY {0}({0}))",
                                 "TRUNCATE {0}",
                                 "RENAME TABLE {0} TO x1, x1 TO {0}",
                                 "DROP TABLE {0}"};
  const auto is_valid_syntax = [&](const std::string& sql) {
    constexpr unsigned parse_error_code = 1064;
    try {
      writer->query("PREPARE keyword_test FROM " + quote_mysql_string(sql));
      return true;
    } catch (const mysql::server_error& error) {
      return error.code != parse_error_code;
    }
  };
  const auto replay = [&](const std::string& sql, const source_table& before) {
    const logged_statement statement = build_statement(sql);
    const ddl_statement kind = classify_statement(statement, server);
    source_table after;
    if (const auto* create = std::get_if<ddl::create_table>(&kind))
      after = apply_create_table(statement, create->name, "latin1_bin", context);
    if (const auto* alter = std::get_if<ddl::alter_table>(&kind)) {
      after = apply_alter_table(statement, before, context).table;
      after.name = alter->new_name.value_or(alter->name);
    }
    return std::pair(kind.index(), after);
  };

  const bool lists_keywords = server.version >= (server.is_mariadb ? 100603 : 80000);
  std::size_t keyword_count = 0;
  for (const result_row& row : writer->query(lists_keywords ? "SELECT word FROM information_schema.keywords"
                                                            : "SELECT name FROM mysql.help_keyword")) {
    const std::string keyword = to_lower(row[0]);
    if (keyword.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") != std::string::npos ||
        !is_valid_syntax(fmt::format("CREATE TABLE t1({} INT)", keyword)))
      continue;
    ++keyword_count;
    const std::string quoted = quote_mysql_identifier(keyword);
    for (const std::string_view sql_template : templates) {
      const std::string sql = fmt::format(fmt::runtime(sql_template), keyword);
      const std::string elements =
          sql_template.contains("t1") ? "KEY k1(c1)" : fmt::format("{0} INT, KEY {0}({0})", quoted);
      const source_table before = parse_table_definition(name, "CREATE TABLE t1(c1 INT, " + elements + ')', server);
      const auto expected = replay(fmt::format(fmt::runtime(sql_template), quoted), before);
      bool is_equal = false;
      try {
        is_equal = replay(sql, before) == expected;
      } catch (const user_error& error) {
        UNSCOPED_INFO(error.what());
      }
      INFO(sql);
      CHECK((is_equal || !is_valid_syntax(sql)));
    }
  }
  CHECK(keyword_count > 300);
}

TEST_CASE_METHOD(model_fixture, "replay agrees with the server on random statements", "[servers][ddl]") {
  run_script(*writer,
             "CREATE TABLE t2(a INT PRIMARY KEY); INSERT INTO t2 VALUES (1); CREATE TABLE t3 LIKE t2; INSERT INTO t3 "
             "VALUES (1)");
  ddl_generator generator;
  std::map<replay_result, int> counts;
  for (int round = 0; round < random_generator::scale_iterations(25); ++round) {
    std::string script;
    const auto run_until_accepted = [&](const auto& generate_sql) {
      replay_result result = replay_result::rejected_by_server;
      while (!try_set_sql_mode(generator.generate_sql_mode())) {
      }
      script += fmt::format("SET sql_mode = '{}';\n", writer->query_value("SELECT @@sql_mode"));
      INFO(script);
      std::string sql;
      while (result == replay_result::rejected_by_server) result = check_statement(sql = generate_sql());
      script += sql + ";\n";
      ++counts[result];
    };
    writer->query("DROP TABLE IF EXISTS t1");
    run_until_accepted([&] { return generator.generate_create_table("t1"); });
    writer->query("INSERT IGNORE INTO t1(a) VALUES (1)");
    // After a reload, the definition does not tell which indexes are implicit, so replay can only estimate that.
    const auto has_unknown_origin = [](const source_index& index) {
      return index.kind == index_kind::plain && !index.is_implicit;
    };
    for (int i = 0; i < 15 && std::ranges::none_of(tracked.indexes, has_unknown_origin); ++i)
      run_until_accepted([&] { return generator.generate_alter_table("t1"); });
  }
  CHECK(counts[replay_result::replayed] > 2 * counts[replay_result::reloaded]);
}

}  // namespace penstock::testing
