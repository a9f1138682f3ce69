#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace penstock {

enum class exit_status : std::uint8_t { done = 0, failed = 1, usage = 2, precondition_failed = 3 };

// A parsed command line.
struct invocation {
  std::string command;
  std::vector<std::string> task;  // the path of a task file, or two URLs
  std::vector<std::string> operands;
  std::map<std::string, std::string> options;

  [[nodiscard]] bool has(const std::string& option) const { return options.contains(option); }
};

struct option_spec {
  std::string_view name;
  std::string_view help;
  std::string_view value;  // the placeholder of its argument; empty for a flag
};

struct command {
  std::string_view name;
  std::string_view synopsis;  // the arguments, as shown in the usage line
  std::string_view summary;
  std::string_view example;
  std::vector<option_spec> options;
  std::size_t min_operands = 0;  // besides TASK
  std::size_t max_operands = 0;
  exit_status (*run)(const invocation&) = nullptr;
};

std::span<const command> get_commands();
std::span<const option_spec> get_common_options();

// run_commands.cpp
exit_status run_migrate(const invocation& call);
exit_status run_sync(const invocation& call);
exit_status run_cutover(const invocation& call);

// status_commands.cpp
exit_status run_check(const invocation& call);
exit_status run_plan(const invocation& call);
exit_status run_status(const invocation& call);
exit_status run_tasks(const invocation& call);
exit_status run_verify(const invocation& call);
exit_status run_wait(const invocation& call);

// control_commands.cpp
exit_status run_apply(const invocation& call);
exit_status run_history(const invocation& call);
exit_status run_pause(const invocation& call);
exit_status run_resume(const invocation& call);
exit_status run_reload(const invocation& call);
exit_status run_reset(const invocation& call);

// config_commands.cpp
exit_status run_init(const invocation& call);
exit_status run_import(const invocation& call);
exit_status run_schema(const invocation& call);
exit_status run_completion(const invocation& call);

}  // namespace penstock
