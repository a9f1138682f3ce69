#include "tests/support/task.hpp"

#include <csignal>

#include "connectors/mysql/introspection.hpp"
#include "connectors/state/pipeline_store.hpp"
#include "tests/support/definition_difference.hpp"

namespace penstock::testing {

task::task(const servers& pair) : servers(pair) {
  clear();
  define("");
}

void task::define(std::string_view lines) {
  directory.write("task.yaml", fmt::format("source: {}\ntarget: {}\n{}\n", source_url, target_url, lines));
}

string_list task::build_command(std::string_view line) const {
  string_list arguments = split(line, ' ');
  arguments.insert(arguments.begin() + 1, directory.path / "task.yaml");
  arguments.insert(arguments.begin(), get_environment_variable("PENSTOCK_TEST_PROGRAM", PENSTOCK_PROGRAM));
  return arguments;
}

process_result task::run_command(std::string_view line, string_list environment) const {
  return process(build_command(line), std::move(environment)).wait();
}

std::string task::run_command_checked(std::string_view line) const {
  const process_result result = run_command(line);
  if (result.status == 0) return result.out;
  const std::string log = runner ? runner->read_log() : "";
  throw command_failure(fmt::format("{} exited {}: {}{}{}", line, result.status, result.out, result.err,
                                    log.substr(log.size() - std::min<std::size_t>(log.size(), 2000))));
}

boost::json::value task::run_json_command(std::string_view line) const {
  return boost::json::parse(run_command_checked(std::string(line) + " --json"));
}

void task::start(string_list environment) { runner.emplace(build_command("sync --yes"), std::move(environment)); }

void task::stop() {
  runner.value().signal(SIGTERM);
  const process_result result = runner.value().wait(15s);
  if (result.status != 0)
    throw command_failure(fmt::format("after SIGTERM, sync exited with status {}: {}", result.status, result.err));
  runner.reset();
}

void task::require_tables_equal() const {
  INFO((runner ? runner->read_log() : ""));
  REQUIRE(find_source_difference(*this) == "");
  REQUIRE(run_json_command("status").at("drift") == 0);
}

std::string task::find_model_difference() const {
  const auto stored = state::pipeline_store(*connect_target(), "acc").load();
  mysql::session session(mysql::endpoint::parse(source), {});
  const dialect server = get_server_info().sql_dialect;
  for (const auto& [id, source_entry] : stored.value().tables.objects) {
    if (!source_entry.is_selected()) continue;
    const auto source_definition = mysql::read_definitions(session, {&source_entry.source.name, 1}, server).at(0);
    if (!source_definition) return source_entry.source.name.to_text() + " is tracked but does not exist on the source";
    std::string difference = find_definition_difference(source_entry.source, *source_definition);
    if (!difference.empty()) return difference;
  }
  return "";
}

std::string build_numbers_table_sql(int count) {
  std::string sql = "CREATE TABLE acc2.numbers(n INT PRIMARY KEY); INSERT INTO acc2.numbers VALUES (1);";
  for (int row_count = 1; row_count < count; row_count *= 2)
    sql += fmt::format("INSERT INTO acc2.numbers SELECT n + {0} FROM acc2.numbers WHERE n + {0} <= {1};", row_count,
                       count);
  return sql;
}

}  // namespace penstock::testing
