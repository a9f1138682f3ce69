// Random expressions over edge values: whatever penstock translates must give MySQL's result on PostgreSQL.
#include <cmath>

#include <fmt/format.h>

#include "schema/values/decimal.hpp"
#include "tests/integration/expression_generator.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

constexpr int row_count = 24;

// Runs the statements in few round trips. A statement that fails has no result.
std::vector<std::optional<result_rows>> run_all(mysql::session& session, const string_list& statements) {
  std::vector<std::optional<result_rows>> results;
  while (results.size() < statements.size()) {
    for (result_rows& rows : session.query_each(std::span(statements).subspan(results.size())))
      results.emplace_back(std::move(rows));
    if (results.size() < statements.size()) results.emplace_back();
  }
  return results;
}

// One statement for each row of the sample table. Each ends with the row's id.
string_list build_row_statements(const std::string& prefix) {
  string_list statements;
  for (int id = 0; id < row_count; ++id) statements.push_back(prefix + std::to_string(id));
  return statements;
}

bool are_close(const std::string& expected, const std::string& actual) {
  const auto left = parse_number<double>(expected);
  const auto right = parse_number<double>(actual);
  return left && right && std::abs(*left - *right) <= std::abs(*left) * 1e-11;
}

class expression_fixture : public task {
 public:
  expression_fixture() {
    // In the C locale, PostgreSQL maps the case of ASCII letters only.
    run_on_target("DROP DATABASE acc; CREATE DATABASE acc TEMPLATE template0 LOCALE 'C.UTF-8'", "postgres");
    mysql_session.query("USE acc");
    mysql_session.query("SET sql_mode = '', sql_log_bin = 0, group_concat_max_len = 1000000");
    const auto& columns = get_sample_columns();
    mysql_session.query(
        fmt::format("CREATE TABLE t(id INT PRIMARY KEY, {})",
                    join(columns, ", ", [](const sample_column& column) { return column.name + ' ' + column.type; })));
    // Every column has each of its values, and NULL, in some row.
    std::vector<string_list> rows(row_count);
    for (const sample_column& column : columns) {
      const string_list values = split(column.values + "|NULL", '|');
      string_list cells;
      while (cells.size() < rows.size()) {
        const auto position = cells.begin() + random.next_int(0, static_cast<int>(cells.size()));
        cells.insert(position, values[cells.size() % values.size()]);
      }
      for (std::size_t id = 0; id < rows.size(); ++id) rows[id].push_back(cells[id]);
    }
    for (std::size_t id = 0; id < rows.size(); ++id)
      mysql_session.query(fmt::format("INSERT INTO t VALUES ({}, {})", id, join(rows[id], ", ")));
  }

  // Creates a table with the columns that `expression` reads, and `definition`. Returns whether MySQL accepts it.
  bool create_table(const std::string& name, const generated_expression& expression, const std::string& definition) {
    std::string columns;
    for (const sample_column& column : get_sample_columns()) {
      if (expression.columns.contains(column.name)) columns += fmt::format("{} {}, ", column.name, column.type);
    }
    return run_all(mysql_session,
                   {fmt::format("CREATE TABLE {}(id INT PRIMARY KEY, {}{})", name, columns, definition)})[0]
        .has_value();
  }

  static string_list build_inserts(const std::string& table, const generated_expression& expression) {
    const std::string columns = join(expression.columns, "", [](const std::string& name) { return ", " + name; });
    return build_row_statements(fmt::format("INSERT INTO {0}(id{1}) SELECT id{1} FROM t WHERE id = ", table, columns));
  }

  void migrate() {
    report = run_command("migrate");
    INFO(report.err);
    REQUIRE(report.status == 0);
    postgres_session = connect_target();
    postgres_session->query("SET timezone = 'UTC'");
    postgres_session->query("SET jit = off");
  }

  // Reports the row's values of the columns that `expression` reads.
  void report_difference(const generated_expression& expression, const std::string& id,
                         const std::string& detail) const {
    const std::string values = join(expression.columns, "", [&](const std::string& column) {
      const result_rows rows =
          postgres_session->query(fmt::format("SELECT quote_nullable({}) FROM t WHERE id = {}", column, id));
      return fmt::format(" {}={}", column, rows.at(0)[0]);
    });
    FAIL_CHECK(fmt::format("{} with{}: {}", expression.sql, values, detail));
  }

  static void check_translated_share(int translated_count, int accepted_count, int min_accepted_count,
                                     double min_share = 0.75) {
    CAPTURE(translated_count, accepted_count);
    CHECK(accepted_count >= min_accepted_count);
    CHECK(translated_count >= accepted_count * min_share);
  }

  [[nodiscard]] bool is_same_document(const std::string& expected, const std::string& actual) const {
    return postgres_session->query_value("SELECT $1::jsonb = $2::jsonb", {expected, actual}) == "t";
  }

  // `expected` has the id, the value as text, and the value as a number or in hexadecimal. `type` is the PostgreSQL
  // type of `actual`.
  [[nodiscard]] bool is_same_value(const result_row& expected, const std::optional<std::string>& actual,
                                   const std::string& type) const {
    if (type == "bool") return expected.cells[2] ? actual == (expected[2] == "1" ? "t" : "f") : !actual;
    if (type == "bytea") return expected.cells[2] ? actual == "\\x" + to_lower(expected[2]) : !actual;
    if (!expected.cells[1] || !actual) return !expected.cells[1] && !actual;
    const std::string& text = expected[1];
    if (is_one_of(type, "int2 int4 int8 numeric")) {
      // The text of a BIT value is its bytes.
      const auto digits = decimal_digits::parse(*actual);
      return digits == decimal_digits::parse(text) ||
             (type != "numeric" && digits == decimal_digits::parse(expected[2]));
    }
    if (text == *actual) return true;
    if (type.starts_with("float")) return are_close(text, *actual) || are_close(expected[2], *actual);
    if (type.starts_with("json")) return is_same_document(text, *actual);
    if (!is_one_of(type, "date timestamp timestamptz interval")) return false;
    const std::string literal = text.starts_with("0000-00-00") ? "-infinity" : text;
    return postgres_session->query_value(fmt::format("SELECT $1::{0} = $2::{0}", type), {literal, *actual}) == "t";
  }

  // A PostgreSQL condition that excludes the rows for which a subexpression raises an error on MySQL. MySQL can skip a
  // subexpression after a NULL, where PostgreSQL evaluates it.
  std::string build_error_free_condition(const generated_expression& expression) {
    std::string condition = "id >= 0";
    for (const std::string& sql : expression.subexpressions) {
      const auto results =
          run_all(mysql_session, build_row_statements(fmt::format("SELECT {} FROM t WHERE id = ", sql)));
      for (std::size_t id = 0; id < results.size(); ++id) {
        if (!results[id]) condition += fmt::format(" AND id <> {}", id);
      }
    }
    return condition;
  }

  // Runs the query that `build_query` makes from a condition on `id`. A PostgreSQL error fails the test, unless MySQL
  // raises one for a subexpression in the same rows.
  template <class function>
  result_rows query_target(const generated_expression& expression, const function& build_query) {
    for (const bool is_retry : {false, true}) {
      try {
        return postgres_session->query(build_query(is_retry ? build_error_free_condition(expression) : "true"));
      } catch (const postgres::server_error& error) {
        // A constant subexpression fails at planning time, whichever rows are selected.
        const bool has_rows = is_retry && postgres_session->query_value("SELECT count(*) FROM t WHERE " +
                                                                        build_error_free_condition(expression)) != "0";
        if (has_rows) FAIL_CHECK(fmt::format("{}: {}", expression.sql, error.what()));
      }
    }
    return {};
  }

  // Compares the rows for which MySQL raises no error.
  void compare_view(const std::string& view, const generated_expression& expression, const std::string& type) {
    const std::string select =
        "SELECT id, CONVERT(v USING utf8mb4), " + std::string(type == "bytea" ? "HEX(v)" : "v + 0") + " FROM " + view;
    std::optional<result_rows> expected = run_all(mysql_session, {select})[0];
    if (!expected && expression.category == 'G') return;
    if (!expected) {
      expected.emplace();
      for (const auto& rows : run_all(mysql_session, build_row_statements(select + " WHERE id = "))) {
        if (rows) expected->push_back(rows->at(0));
      }
    }
    if (expected->empty()) return;
    const std::string ids = join(*expected, ", ", [](const result_row& row) { return row[0]; });
    const auto build_query = [&](const std::string& condition) {
      return fmt::format("SELECT id, v FROM {} WHERE id IN ({}) AND {}", view, ids, condition);
    };
    for (const result_row& actual : query_target(expression, build_query)) {
      const result_row& row = *std::ranges::find(*expected, actual[0], [](const result_row& item) { return item[0]; });
      if (is_same_value(row, actual.cells[1], type)) continue;
      report_difference(expression, row[0],
                        fmt::format("MySQL {}, PostgreSQL {} ({})", row.cells[1].value_or("NULL"),
                                    actual.cells[1].value_or("NULL"), view));
      return;
    }
  }

  random_generator random;
  expression_generator generator{random};
  mysql::session mysql_session{mysql::endpoint::parse(source), {}};
  std::unique_ptr<postgres::session> postgres_session;
  process_result report;
};

std::string pick_column_type(char category, random_generator& random) {
  switch (category) {
    case 'I':
    case 'N':
      return random.pick(
          "BIGINT|BIGINT UNSIGNED|INT|DECIMAL(30,4)|DECIMAL(40,12)|DOUBLE|FLOAT|DOUBLE(20,2)|VARCHAR(99)");
    case 'B': return random.pick("TINYINT(1)|BIT(1)|CHAR(1)");
    case 'S': return random.pick("VARCHAR(99)|TEXT|CHAR(99)|VARBINARY(99)|BIGINT|DECIMAL(20,1)|ENUM('A','7','')");
    case 'X': return random.pick("VARBINARY(99)|BINARY(40)");
    case 'D': return random.pick("DATE|DATETIME|DATETIME(2)|DATETIME(6)|VARCHAR(99)");
    case 'T': return random.pick("TIME|TIME(3)|VARCHAR(99)");
    default: return random.pick("JSON|BIGINT|DECIMAL(30,2)|DOUBLE|TEXT");
  }
}

}  // namespace

TEST_CASE_METHOD(expression_fixture, "translated views return MySQL's values", "[servers][expressions]") {
  std::vector<generated_expression> expressions;
  string_list statements;
  for (int i = 0; i < random_generator::scale_iterations(expression_generator::get_form_count() * 2); ++i) {
    const generated_expression& expression = expressions.emplace_back(generator.generate_form(i));
    statements.push_back(fmt::format("CREATE VIEW v{} AS SELECT {} id, {} v FROM t", i,
                                     expression.category == 'G' ? "0" : "id", expression.sql));
  }
  const auto created = run_all(mysql_session, statements);
  migrate();
  const result_rows views = postgres_session->query(
      "SELECT substr(table_name, 2), udt_name FROM information_schema.columns WHERE table_schema = 'public' AND "
      "column_name = 'v'");
  for (const result_row& view : views) compare_view('v' + view[0], expressions.at(view.get_number(0)), view[1]);
  // A view that PostgreSQL rejects is a fault of the translation, unless a constant in it is out of range.
  CHECK_THAT(report.err, !ContainsSubstring("SQLSTATE 42"));
  check_translated_share(
      static_cast<int>(views.size()),
      static_cast<int>(std::ranges::count_if(created, [](const auto& result) { return result.has_value(); })),
      static_cast<int>(expressions.size() * 8 / 10));
}

TEST_CASE_METHOD(expression_fixture, "an UPDATE on the target recomputes generated columns as MySQL does",
                 "[servers][expressions]") {
  mysql_session.query("SET sql_mode = 'STRICT_ALL_TABLES'");
  std::map<std::string, generated_expression> tables;
  const int table_count = random_generator::scale_iterations(70);
  for (int i = 0; i < table_count; ++i) {
    generated_expression expression = generator.generate_scalar(true);
    const std::string name = fmt::format("g{}", i);
    expression.sql = fmt::format("{} AS ({})", pick_column_type(expression.category, random), expression.sql);
    if (!create_table(name, expression, "v " + expression.sql + " STORED")) continue;
    run_all(mysql_session, build_inserts(name, expression));
    tables[name] = expression;
  }
  migrate();
  const result_rows translated =
      postgres_session->query("SELECT tgrelid::regclass FROM pg_trigger WHERE NOT tgisinternal");
  for (const result_row& table : translated) {
    const generated_expression& expression = tables.at(table[0]);
    const result_rows differences = query_target(expression, [&](const std::string& condition) {
      return fmt::format(
          "WITH updated AS (UPDATE {0} SET v = DEFAULT WHERE {1} RETURNING id, v) SELECT id, quote_nullable(copied.v), "
          "quote_nullable(updated.v), copied.v, updated.v, pg_typeof(copied.v) FROM {0} copied JOIN updated USING (id) "
          "WHERE copied.v::text IS DISTINCT FROM updated.v::text",
          table[0], condition);
    });
    const auto difference = std::ranges::find_if(differences, [&](const result_row& row) {
      if (row[5].starts_with("json") && row.cells[3] && row.cells[4]) return !is_same_document(row[3], row[4]);
      return !(row[5] == "double precision" || row[5] == "real") || !are_close(row[3], row[4]);
    });
    if (difference != differences.end())
      report_difference(expression, (*difference)[0],
                        fmt::format("MySQL {}, PostgreSQL {}", (*difference)[1], (*difference)[2]));
  }
  check_translated_share(static_cast<int>(translated.size()), static_cast<int>(tables.size()), table_count / 2);
}

TEST_CASE_METHOD(expression_fixture, "translated CHECKs accept the rows that MySQL accepts, and no others",
                 "[servers][expressions]") {
  if (!matches_source("mysql>=8.0 mariadb")) SKIP("MySQL 5.7 ignores CHECK constraints");
  std::map<std::string, generated_expression> tables;
  const int table_count = random_generator::scale_iterations(30);
  for (int i = 0; i < table_count; ++i) {
    const generated_expression expression = generator.generate_condition();
    const std::string name = fmt::format("c{}", i);
    if (create_table(name, expression, fmt::format("CONSTRAINT {0}_random CHECK ({1})", name, expression.sql)))
      tables[name] = expression;
  }
  migrate();
  const result_rows translated =
      postgres_session->query("SELECT conrelid::regclass FROM pg_constraint WHERE conname LIKE '%random'");
  for (const result_row& table : translated) {
    const generated_expression& expression = tables.at(table[0]);
    const string_list inserts = build_inserts(table[0], expression);
    for (std::size_t id = 0; id < inserts.size(); ++id) {
      std::string expected = "accepted";
      try {
        mysql_session.query(inserts[id]);
      } catch (const mysql::server_error& error) {
        constexpr std::array check_violation_codes{3819U, 4025U};
        if (!std::ranges::contains(check_violation_codes, error.code)) continue;
        expected = "violated";
      }
      std::string actual = "accepted";
      try {
        postgres_session->query(inserts[id]);
      } catch (const postgres::server_error& error) {
        actual = error.sqlstate == "23514" ? "violated" : error.what();
      }
      if (actual == expected) continue;
      // MySQL reports some errors in a subexpression as a violation.
      if (postgres_session
              ->query(fmt::format("SELECT FROM t WHERE id = {} AND {}", id, build_error_free_condition(expression)))
              .empty())
        continue;
      report_difference(expression, std::to_string(id), fmt::format("MySQL {}, PostgreSQL {}", expected, actual));
      break;
    }
  }
  check_translated_share(static_cast<int>(translated.size()), static_cast<int>(tables.size()), table_count / 2);
}

TEST_CASE_METHOD(expression_fixture, "translated defaults equal MySQL's", "[servers][expressions]") {
  if (!matches_source("mysql>=8.0 mariadb")) SKIP("MySQL 5.7 has no expression defaults");
  mysql_session.query("SET sql_mode = 'STRICT_ALL_TABLES'");
  string_list definitions;
  string_list probes;
  const int column_count = random_generator::scale_iterations(60);
  while (std::cmp_less(definitions.size(), column_count)) {
    const generated_expression expression = generator.generate_scalar(false);
    if (!expression.columns.empty()) continue;
    definitions.push_back(
        fmt::format("{} DEFAULT ({})", pick_column_type(expression.category, random), expression.sql));
    probes.insert(probes.end(), {"DROP TEMPORARY TABLE IF EXISTS probe",
                                 fmt::format("CREATE TEMPORARY TABLE probe(v {})", definitions.back()),
                                 "INSERT INTO probe VALUES ()"});
  }
  const auto results = run_all(mysql_session, probes);
  constexpr std::size_t columns_per_table = 30;
  std::map<std::size_t, string_list> tables;
  int accepted_count = 0;
  for (std::size_t i = 0; i < definitions.size(); ++i) {
    if (!results[(i * 3) + 2]) continue;
    tables[i / columns_per_table].push_back(fmt::format("v{} {}", i, definitions[i]));
    ++accepted_count;
  }
  for (const auto& [index, columns] : tables) {
    mysql_session.query(fmt::format("CREATE TABLE d{}(id INT PRIMARY KEY, {})", index, join(columns, ", ")));
    mysql_session.query(fmt::format("INSERT INTO d{}(id) VALUES (1)", index));
  }
  migrate();
  // A default that is NULL needs no translation.
  const result_rows translated = postgres_session->query(
      "SELECT table_name, substr(column_name, 2), coalesce(column_default, 'NULL'), udt_name, column_default IS NULL "
      "FROM "
      "information_schema.columns WHERE table_schema = 'public' AND column_name ~ '^v'");
  int translated_count = 0;
  for (const result_row& column : translated) {
    if (column.get_bool(4) && report.out.contains(fmt::format("acc.{}.v{}\n", column[0], column[1]))) continue;
    ++translated_count;
    INFO(definitions.at(column.get_number(1)));
    try {
      const result_row values =
          postgres_session
              ->query(fmt::format("WITH updated AS (UPDATE {0} SET v{1} = DEFAULT RETURNING v{1}) SELECT copied.v{1}, "
                                  "updated.v{1} FROM {0} copied, updated",
                                  column[0], column[1]))
              .at(0);
      const bool is_same_json =
          column[3].starts_with("json") && values.cells[0] && values.cells[1] && is_same_document(values[0], values[1]);
      if (!is_same_json && (!column[3].starts_with("float") || !are_close(values[0], values[1])))
        CHECK(values.cells[1].value_or("NULL") == values.cells[0].value_or("NULL"));
    } catch (const postgres::server_error& error) {
      FAIL_CHECK(error.what());
    }
  }
  check_translated_share(translated_count, accepted_count, column_count / 2);
}

TEST_CASE_METHOD(expression_fixture, "translated indexes accept every row that MySQL accepts",
                 "[servers][expressions]") {
  if (!matches_source("mysql>=8.0")) SKIP("only MySQL 8 has functional indexes");
  int accepted_count = 0;
  const int table_count = random_generator::scale_iterations(50);
  for (int i = 0; i < table_count; ++i) {
    const generated_expression expression = generator.generate_scalar(true);
    const std::string name = fmt::format("x{}", i);
    if (!create_table(name, expression,
                      fmt::format("{} KEY functional (({}))", random.pick("UNIQUE|"), expression.sql)))
      continue;
    run_all(mysql_session, build_inserts(name, expression));
    ++accepted_count;
  }
  migrate();
  const auto index_count = parse_number<int>(
      postgres_session->query_value("SELECT count(*) FROM pg_indexes WHERE indexname LIKE '%functional'"));
  // Date formatting and time zone conversion are not immutable on PostgreSQL.
  check_translated_share(index_count.value(), accepted_count, table_count / 2, 0.6);
}

}  // namespace penstock::testing
