// Runs the scenarios in tests/scenarios, whose format docs/development.md describes. PENSTOCK_TEST_CASES is a regular
// expression that selects them by name.
#include <re2/re2.h>

#include "runner/config/task_file.hpp"
#include "tests/support/task.hpp"

namespace penstock::testing {
namespace {

struct step {
  std::string action;
  std::string sql;
  std::string task;
};

struct scenario {
  std::string name;
  std::vector<step> steps{{"start"}};
  std::map<std::string, string_list> directives;

  [[nodiscard]] string_list get_arguments(const std::string& directive) const {
    return directives.contains(directive) ? directives.at(directive) : string_list();
  }

  [[nodiscard]] string_list get_modes() const {
    if (std::ranges::contains(steps, "apply", &step::action)) return {"stream"};
    return split(directives.contains("modes") ? directives.at("modes")[0] : "copy stream backlog", ' ');
  }
};

std::vector<scenario> read_scenarios() {
  std::vector<scenario> scenarios;
  const std::filesystem::directory_iterator files(PENSTOCK_ROOT "/tests/scenarios");
  for (const std::filesystem::path& path : std::set<std::filesystem::path>(begin(files), end(files))) {
    for (const std::string& line : split(read_file(path), '\n')) {
      std::string directive_name;
      std::string argument;
      RE2::FullMatch(line, R"(-- @(\S+) ?(.*))", &directive_name, &argument);
      if (directive_name == "case") {
        scenarios.push_back({path.stem().string() + '/' + argument});
      } else if (is_one_of(directive_name, "live then wait restart apply")) {
        scenarios.back().steps.push_back({directive_name});
      } else if (directive_name == "task") {
        scenarios.back().steps.back().task += argument + '\n';
      } else if (is_one_of(directive_name, "on modes target same pg pg-only loads may-differ stops says afterwards")) {
        scenarios.back().directives[directive_name].push_back(argument);
      } else if (!directive_name.empty()) {
        FAIL("unknown directive " << line);
      } else if (!line.starts_with("-- ") && !scenarios.empty()) {
        scenarios.back().steps.back().sql += line + '\n';
      }
    }
  }
  return scenarios;
}

// Returns the standard output of the last command.
std::string run_steps(const scenario& scenario_case, const std::string& mode, task& test_task) {
  test_task.define(scenario_case.steps[0].task);
  for (const std::string& sql : scenario_case.get_arguments("target")) test_task.run_on_target(sql);
  test_task.run_on_source(scenario_case.steps[0].sql);
  if (mode == "stream") test_task.start();
  if (mode != "copy") test_task.run_command_checked(mode == "stream" ? "wait --timeout 60" : "sync --until-caught-up");
  for (const step& current_step : scenario_case.steps | std::views::drop(1)) {
    if (mode == "stream" && is_one_of(current_step.action, "wait restart apply")) test_task.wait();
    if (mode == "stream" && current_step.action == "restart") test_task.start();
    if (current_step.action == "apply") {
      test_task.define(current_step.task);
      test_task.run_command_checked("apply --yes");
    }
    test_task.run_on_source(current_step.sql);
  }
  if (mode != "stream") return test_task.run_command_checked(mode == "copy" ? "migrate" : "sync --until-caught-up");
  test_task.wait();
  test_task.stop();
  return "";
}

void check_tables(const scenario& scenario_case, const task& test_task) {
  std::set<std::string> expected_tables;
  for (const std::string& line : scenario_case.get_arguments("same")) {
    const std::size_t separator_offset = line.find(" = ");
    CHECK(find_query_difference(test_task, line.substr(separator_offset + 3),
                                *expected_tables.insert(line.substr(0, separator_offset)).first) == "");
  }
  if (!expected_tables.empty()) CHECK(join(list_target_tables(test_task), " ") == join(expected_tables, " "));
  if (expected_tables.empty() && !scenario_case.directives.contains("pg-only"))
    CHECK(find_source_difference(test_task) == "");
  if (!scenario_case.directives.contains("may-differ"))
    CHECK_THAT(test_task.run_command_checked("verify"), ContainsSubstring("No difference"));
  CHECK(test_task.find_model_difference() == "");
}

void check_target_queries(const scenario& scenario_case, const task& test_task) {
  for (const std::string& line : scenario_case.get_arguments("pg")) {
    std::string database;
    std::string sql;
    std::string expected;
    REQUIRE(RE2::FullMatch(line, R"((?:\\c (\w+) \\\\ )?(.*) => ?(.*))", &database, &sql, &expected));
    CHECK(test_task.run_on_target(sql, database.empty() ? "acc" : database) == expected);
  }
  const auto status = test_task.run_json_command("status");
  CHECK(status.at("drift") == 0);
}

// A table is loaded at most once, unless `@loads TABLE COUNT [MODE]` gives its exact count. Without MODE, the
// count applies to the stream and backlog modes.
void check_load_counts(const scenario& scenario_case, const std::string& mode, const task& test_task) {
  std::map<std::string, std::int64_t> expected_counts;
  for (const std::string& line : scenario_case.get_arguments("loads")) {
    const string_list fields = split(line, ' ');
    if (fields.size() == 2 ? mode != "copy" : fields.at(2) == mode) expected_counts[fields[0]] = std::stoll(fields[1]);
  }
  const auto status = test_task.run_json_command("status");
  for (const auto& table : status.at("objects").as_array()) {
    INFO(table);
    if (const auto expected = expected_counts.extract(std::string(table.at("source").as_string()))) {
      CHECK(table.at("loads").as_int64() == expected.mapped());
    } else {
      CHECK(table.at("loads").as_int64() <= 1);
    }
  }
  CHECK(expected_counts.empty());
}

void run_scenario(const scenario& scenario_case, const std::string& mode) {
  task test_task;
  std::string output;
  std::string failure;
  try {
    output = run_steps(scenario_case, mode, test_task);
  } catch (const command_failure& error) {
    failure = error.what();
  }
  for (const std::string& sql : scenario_case.get_arguments("afterwards")) test_task.run_on_source(sql, "");
  for (const std::string& word :
       scenario_case.directives.contains("stops") ? split(scenario_case.get_arguments("stops")[0], ' ') : string_list())
    CHECK_THAT(failure, ContainsSubstring(word));
  if (scenario_case.directives.contains("stops")) return;
  REQUIRE(failure == "");
  for (const std::string& text : mode == "copy" ? scenario_case.get_arguments("says") : string_list())
    CHECK_THAT(output, ContainsSubstring(text));
  check_tables(scenario_case, test_task);
  check_target_queries(scenario_case, test_task);
  check_load_counts(scenario_case, mode, test_task);
}

}  // namespace

TEST_CASE("scenarios", "[servers][scenarios]") {
  static const std::vector<scenario> selected_scenarios = [] {
    std::vector<scenario> scenarios = read_scenarios();
    std::erase_if(scenarios, [](const scenario& scenario_case) {
      return !RE2::PartialMatch(scenario_case.name, get_environment_variable("PENSTOCK_TEST_CASES")) ||
             !std::ranges::all_of(scenario_case.get_arguments("on"),
                                  [](const std::string& terms) { return servers().matches_source(terms); });
    });
    return scenarios;
  }();
  for (const scenario& scenario_case : selected_scenarios) {
    for (const std::string& mode : scenario_case.get_modes()) {
      DYNAMIC_SECTION(scenario_case.name << " by " << mode) { run_scenario(scenario_case, mode); }
    }
  }
}

}  // namespace penstock::testing
