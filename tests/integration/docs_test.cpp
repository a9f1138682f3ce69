#include <ranges>

#include <catch2/generators/catch_generators.hpp>
#include <re2/re2.h>

#include "runner/config/task_file.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

// Returns the file at `path` with the sample database `shop` renamed to the test database `acc`.
std::string read_for_test_database(const std::string& path) {
  std::string text = read_file(PENSTOCK_ROOT "/" + path);
  RE2::GlobalReplace(&text, R"(CREATE DATABASE .*)", "");
  RE2::GlobalReplace(&text, R"(\bshop\b)", "acc");
  return text;
}

// Runs each line of `block`, which has the form `penstock COMMAND acc.yaml [OPTION...] [&]`.
void run_shell_block(task& test_task, const std::string& block) {
  for (const std::string& line : split(std::string(trim(block)), '\n')) {
    std::string command;
    std::string options;
    CAPTURE(line);
    REQUIRE(RE2::FullMatch(line, R"(penstock (\w+) acc\.yaml(.*))", &command, &options));
    if (options == " &") {
      test_task.runner.emplace(test_task.build_command(command));
    } else {
      test_task.run_command_checked(command + options);
    }
  }
}

// The first line of `block` names the server. Each PostgreSQL statement ends with its expected result, as a comment.
void run_sql_block(const task& test_task, const std::string& block) {
  if (block.starts_with("-- MySQL\n")) {
    test_task.run_on_source(block);
    return;
  }
  const string_list lines = split(std::string(trim(block)), '\n');
  REQUIRE(lines.at(0) == "-- PostgreSQL");
  for (const std::string& line : lines | std::views::drop(1)) {
    std::string sql;
    std::string expected;
    CAPTURE(line);
    REQUIRE(RE2::FullMatch(line, "(.*); +-- (.*)", &sql, &expected));
    CHECK(test_task.run_on_target(sql) == expected);
  }
}

}  // namespace

TEST_CASE_METHOD(task, "the task file examples in the manual replicate and verify", "[servers][docs]") {
  run_on_source(read_for_test_database("testenv/demo/shop.sql"));
  const std::string page = read_for_test_database(GENERATE("docs/selecting.md", "docs/filters.md", "docs/types.md",
                                                           "docs/expressions.md", "docs/ddl.md", "README.md"));
  absl::string_view remaining_text = page;
  int example_count = 0;
  for (std::string language, example;
       RE2::FindAndConsume(&remaining_text, "(?s)```(yaml|csv)\n(.*?)```", &language, &example); ++example_count) {
    if (language == "csv")
      example = process({PENSTOCK_PROGRAM, "import", directory.write("objects.csv", example)}).wait().out;
    RE2::GlobalReplace(&example, "(?m)^(source|target|listen): .*", "");
    CAPTURE(example);
    REQUIRE_FALSE(example.empty());
    define(example);
    run_command_checked("sync --until-caught-up");
    run_on_source(
        "UPDATE orders SET status = 1 + (status + 0) % 3 WHERE id % 50 = 0; UPDATE customers SET country = 'DE' WHERE "
        "id % 50 = 0");
    run_command_checked("sync --until-caught-up");
    run_command_checked("verify");
    const std::string status = run_command_checked("status --json");
    absl::string_view remaining_example = example;
    for (std::string source_table, target_table;
         RE2::FindAndConsume(&remaining_example, R"((\S+) goes to (\S+))", &source_table, &target_table);) {
      CHECK_THAT(status,
                 ContainsSubstring(fmt::format(R"("source":"{}","target":"acc.{}")", source_table, target_table)));
    }
    run_command_checked("reset --drop --yes");
  }
  CHECK(example_count > 0);
}

// The `bash` blocks, which start and stop the servers, are skipped.
TEST_CASE_METHOD(task, "the tutorial runs from the task file to the reset", "[servers][docs]") {
  run_on_source(read_for_test_database("testenv/demo/shop.sql"));
  const std::string page = read_for_test_database("docs/tutorial.md");
  absl::string_view remaining_text = page;
  for (std::string language, block;
       RE2::FindAndConsume(&remaining_text, "(?s)```(\\w+)\n(.*?)```", &language, &block);) {
    if (language == "yaml") directory.write("task.yaml", block);
    if (language == "sh") run_shell_block(*this, block);
    if (language == "sql") run_sql_block(*this, block);
  }
  CHECK(runner.value().wait().status == 0);
  CHECK(run_on_target("SELECT count(*) FROM orders") == "9991");
}

}  // namespace penstock::testing
