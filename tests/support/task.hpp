#pragma once

#include <boost/json.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/oracle.hpp"

namespace penstock::testing {

using Catch::Matchers::ContainsSubstring;

struct command_failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Runs the penstock executable on database `acc` of both servers. The constructor empties those databases.
class task : public servers {
 public:
  explicit task(const servers& pair = {});

  // Writes the task file: the two URLs, followed by `lines`.
  void define(std::string_view lines);

  [[nodiscard]] string_list build_command(std::string_view line) const;

  // `line` is a command and its options, without the task file argument.
  process_result run_command(std::string_view line, string_list environment = {}) const;

  // Returns the standard output. Throws command_failure unless the exit status is 0.
  std::string run_command_checked(std::string_view line) const;
  [[nodiscard]] boost::json::value run_json_command(std::string_view line) const;
  [[nodiscard]] std::string get_state() const {
    return std::string(run_json_command("status").at("state").as_string());
  }

  void start(string_list environment = {});
  void wait() const { run_command_checked("wait --timeout 120"); }
  void stop();
  void kill() { runner.reset(); }

  // Requires equal rows according to find_source_difference, and no drift.
  void require_tables_equal() const;

  // Returns the first difference between a tracked table definition and the source's, or "".
  [[nodiscard]] std::string find_model_difference() const;

  // The URLs for the task file. The test itself connects to `source` and `target`.
  std::string source_url = source + "/acc";
  std::string target_url = target + "/acc";
  std::optional<process> runner;
  temporary_directory directory;
};

// Returns SQL that creates acc2.numbers, whose column n has the values 1 to `count`.
std::string build_numbers_table_sql(int count);

}  // namespace penstock::testing
