#include <thread>

#include <spdlog/spdlog.h>

#include "connectors/state/stored_format.hpp"
#include "runner/cli/commands.hpp"
#include "runner/config/task_file.hpp"
#include "runner/output/reports.hpp"
#include "runner/output/terminal.hpp"

namespace penstock {
namespace {

constexpr std::size_t default_text_event_count = 5;
constexpr double default_max_lag_seconds = 300;

std::optional<double> parse_seconds(const invocation& call, const std::string& option) {
  if (!call.has(option)) return std::nullopt;
  const double seconds = parse_number<double>(call.options.at(option)).value_or(-1);
  if (!(seconds >= 0)) throw usage_error(fmt::format("--{} takes a non-negative number of seconds", option));
  return seconds;
}

std::size_t parse_event_count(const invocation& call) {
  if (!call.has("events")) return call.has("json") ? state::max_event_count : default_text_event_count;
  const auto count = parse_number<std::size_t>(call.options.at("events"));
  if (!count || *count > state::max_event_count)
    throw usage_error(fmt::format("--events takes a number from 0 to {}", state::max_event_count));
  return *count;
}

}  // namespace

exit_status run_check(const invocation& call) {
  const check_report report = task_service(load_task(call.task).spec).check_task();
  print_report(report, call.has("json"));
  return report.has_failed() ? exit_status::precondition_failed : exit_status::done;
}

exit_status run_plan(const invocation& call) {
  const task_plan plan = task_service(load_task(call.task).spec).plan_task();
  if (!call.has("sql")) {
    print_report(plan, call.has("json"));
  } else if (call.has("json")) {
    fmt::print("{}\n", state::to_json(plan.preview.to_sql()));
  } else {
    for (const std::string& statement : plan.preview.to_sql()) fmt::print("{}\n", statement);
  }
  return exit_status::done;
}

exit_status run_status(const invocation& call) {
  const std::size_t event_count = parse_event_count(call);
  const double max_lag_seconds = parse_seconds(call, "max-lag").value_or(default_max_lag_seconds);
  task_service service(load_task(call.task).spec);
  for (bool is_first = true; is_first || call.has("watch"); is_first = false) {
    if (!is_first) std::this_thread::sleep_for(std::chrono::seconds(1));
    try {
      const task_status status = service.get_status(event_count);
      if (call.has("watch") && !call.has("json") && is_terminal(stdout)) fmt::print("\033[H\033[2J");
      print_report(status, call.has("json"));
      if (const auto problem = find_health_problem(status, max_lag_seconds);
          problem && (call.has("check") || call.has("max-lag")))
        throw user_error(fmt::format("task {} is not healthy: {}", status.task, *problem));
    } catch (const transient_error& error) {
      if (is_first) throw;
      spdlog::warn("{}", error.what());
      service.disconnect();
    }
    if (std::fflush(stdout) != 0) break;
  }
  return exit_status::done;
}

exit_status run_tasks(const invocation& call) {
  print_report(list_tasks(postgres::endpoint::parse(call.operands.at(0))), call.has("json"));
  return exit_status::done;
}

exit_status run_verify(const invocation& call) {
  const verify_result result = task_service(load_task(call.task).spec).verify_task({.repairs = call.has("repair")});
  print_report(result, call.has("json"));
  return result.report.equal ? exit_status::done : exit_status::failed;
}

exit_status run_wait(const invocation& call) {
  std::optional<std::chrono::duration<double>> timeout;
  if (const auto timeout_seconds = parse_seconds(call, "timeout")) timeout.emplace(*timeout_seconds);
  task_service(load_task(call.task).spec).wait_until_caught_up(timeout);
  return exit_status::done;
}

}  // namespace penstock
