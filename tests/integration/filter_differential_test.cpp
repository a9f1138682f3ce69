// Random filters over random rows: the compiled predicate and the evaluation query must match the same rows as a WHERE
// clause on the server.
#include "connectors/mysql/introspection.hpp"
#include "connectors/mysql/row_reader.hpp"
#include "schema/filter/row_filter.hpp"
#include "tests/support/random_generator.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

struct filter_column {
  std::string name;
  std::string type;
  std::string values;
};

const std::vector<filter_column>& get_filter_columns() {
  static const std::vector<filter_column> columns{
      {"i", "INT", "0|1|-1|2|7|-2147483648|2147483647"},
      {"u", "BIGINT UNSIGNED", "0|1|7|9223372036854775808|18446744073709551615"},
      {"b", "BIGINT", "0|-1|7|9223372036854775807|-9223372036854775808|9007199254740993"},
      {"n", "DECIMAL(24,3)", "0|1|-1|1.5|7.001|-0.001|9007199254740992|18446744073709551615"},
      {"d", "DATE", "'2024-01-01'|'2024-02-29'|'0000-00-00'|'9999-12-31'|'2024-00-00'"},
      {"dt", "DATETIME(3)", "'2024-01-01'|'2024-01-01 00:00:00.001'|'2024-02-29 23:59:59'|'0000-00-00'"},
      {"ts", "TIMESTAMP NULL", "'2024-01-01'|'2024-02-29 23:59:59'|'1970-01-01 00:00:01'"},
      {"f", "FLOAT", "0|0.1|1.5|7|-1e30"},
      {"y", "YEAR", "2024|1999|0"},
      {"t", "TIME(1)", "'00:00:07'|'-01:00:00.5'|'100:00:00'"},
      {"bits", "BIT(4)", "0|1|7"},
      {"s", "VARCHAR(9) COLLATE utf8mb4_general_ci", "'a'|'A'|'a '|''|'é'|'7'|'7x'|'ß'|'2024-01-01'"},
      {"sb", "VARCHAR(9) COLLATE utf8mb4_bin", "'a'|'A'|'a '|'é'|'1.5'"},
      {"l", "CHAR(3) CHARSET latin1", "'a'|'É'|'e'|'7'"},
      {"v", "VARBINARY(3)", "'a'|'A'|x'6100'|''"},
      {"e", "ENUM('b','a','7')", "'a'|'b'|'7'"},
  };
  return columns;
}

class filter_generator {
 public:
  explicit filter_generator(random_generator& random) : random_(random) {}

  std::string generate_condition(bool is_exact, int depth = 0) {
    if (depth < 3 && random_.one_in(2)) {
      return fmt::format("{}({} {} {})", random_.pick("||NOT "), generate_condition(is_exact, depth + 1),
                         random_.pick("AND|OR|XOR"), generate_condition(is_exact, depth + 1));
    }
    const bool is_date = random_.one_in(3);
    const std::string left = is_exact ? random_.pick(is_date ? "d|dt|ts" : "i|u|b|n") : generate_term();
    const auto generate_right_operand = [&] {
      return is_exact ? generate_exact_operand(is_date) : random_.pick(random_.pick_item(get_filter_columns()).values);
    };
    switch (random_.next_int(0, is_exact ? 5 : 6)) {
      case 0: return fmt::format("{} IS {}", left, random_.pick("NULL|NOT NULL"));
      case 1:
        return fmt::format("{} {}BETWEEN {} AND {}", left, random_.pick("|NOT "), generate_right_operand(),
                           generate_right_operand());
      case 2:
        return fmt::format("{} {}IN ({}, {})", left, random_.pick("|NOT "), generate_right_operand(),
                           generate_right_operand());
      case 6: return fmt::format("{} LIKE {}", random_.pick("s|sb|l|v|e|i"), random_.pick("'a%'|'_'|'%7'|'É'"));
      default: return fmt::format("{} {} {}", left, random_.pick("=|<>|<|<=|>|>=|<=>"), generate_right_operand());
    }
  }

 private:
  std::string generate_exact_operand(bool is_date) {
    if (is_date)
      return random_.pick(
          "d|dt|NULL|'2024-01-01'|'2024-01-01 00:00:00.001'|'2024-02-29 23:59:59'|DATE '2024-02-29'|'2050-01-01'");
    return random_.pick(
        "i|u|b|n|NULL|0|1|-1|7|1.5|7.0005|-0.001|9007199254740992|9223372036854775808|18446744073709551616|i % 3|b % "
        "2");
  }

  std::string generate_term() {
    if (random_.one_in(4))
      return random_.pick(
          "LOWER(s)|LENGTH(l)|i / 2|n * 2|YEAR(dt)|DATE(ts)|COALESCE(s, 'a')|CONCAT(e, i)|e + 0|HEX(v)|ABS(f)|IF(bits, "
          "s, 'A')");
    return random_.pick_item(get_filter_columns()).name;
  }

  random_generator& random_;
};

// The ids that `sql` returns, or nullopt if the server rejects it.
std::optional<std::set<std::uint64_t>> query_ids(mysql::session& source, const std::string& sql) {
  try {
    std::set<std::uint64_t> ids;
    for (const result_row& row : source.query(sql)) ids.insert(row.get_number(0));
    return ids;
  } catch (const mysql::server_error&) {
    return std::nullopt;
  }
}

}  // namespace

TEST_CASE_METHOD(task, "filters match the same rows as on the server", "[servers][filters]") {
  random_generator random;
  std::string script =
      "SET sql_mode = '', time_zone = '+00:00'; CREATE TABLE t(id INT PRIMARY KEY, " +
      join(get_filter_columns(), ", ", [](const auto& column) { return column.name + ' ' + column.type; }) + ");";
  for (int id = 0; id < 40; ++id) {
    script += fmt::format(
        "INSERT INTO t VALUES ({}, {});", id,
        join(get_filter_columns(), ", ", [&](const auto& column) { return random.pick(column.values + "|NULL"); }));
  }
  run_on_source(script);
  mysql::session session(mysql::endpoint::parse(source), {});
  const dialect server = get_server_info().sql_dialect;
  const source_table table = mysql::read_definitions(session, {{{"acc", "t"}}}, server).at(0).value();
  std::vector<std::size_t> columns(table.columns.size());
  std::ranges::iota(columns, 0);
  int local_filter_count = 0;
  for (int iteration = 0; iteration < random_generator::scale_iterations(1500); ++iteration) {
    const std::string where = filter_generator(random).generate_condition(iteration % 2 == 0);
    const auto expected = query_ids(session, "SELECT id FROM acc.t WHERE " + where);
    if (!expected) continue;
    std::optional<row_filter> accepted;
    try {
      accepted.emplace(where, table, server);
    } catch (const usage_error& error) {
      CHECK_THAT(error.what(), ContainsSubstring("four digits") || ContainsSubstring("not both"));
      continue;
    }
    const row_filter& filter = *accepted;
    std::set<std::uint64_t> matching_ids;
    std::vector<std::string> inputs;
    mysql::read_rows(session, table, columns, "ORDER BY id", [&](std::span<const value> row) {
      if (filter.is_local() && filter.matches_row(row)) matching_ids.insert(inputs.size());
      inputs.push_back(filter.encode_filter_input(row));
    });
    local_filter_count += filter.is_local() ? 1 : 0;
    CAPTURE(where, filter.is_local());
    CHECK(query_ids(session, "SELECT id FROM acc.t WHERE " + filter.to_sql()) == expected);
    const auto actual = filter.is_local() ? matching_ids : query_ids(session, filter.build_evaluation_query(inputs));
    // The optimizer can drop an operand from a WHERE clause that raises an error when it is evaluated.
    const bool raises_error = !actual && !query_ids(session, fmt::format("SELECT IF({}, 1, 0) FROM acc.t", where));
    if (!raises_error) CHECK(actual == expected);
  }
  CHECK(local_filter_count > random_generator::scale_iterations(200));
}

}  // namespace penstock::testing
