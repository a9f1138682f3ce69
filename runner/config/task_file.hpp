#pragma once

#include <string>
#include <vector>

#include "sync/runtime/task_context.hpp"

namespace penstock {

inline constexpr std::size_t max_file_bytes = std::size_t{16} << 20;

struct console_settings {
  std::string host;
  int port = 0;  // 0 disables the console
  std::string token;

  [[nodiscard]] bool is_loopback() const { return host == "localhost" || host == "::1" || host.starts_with("127."); }
};

struct task_file {
  task_spec spec;
  console_settings console;
};

// All three throw usage_error. Errors from parse_task_file contain `path` and the line number.
task_file parse_task_file(const std::string& text, const std::string& path);
task_file create_task_from_urls(const std::string& source, const std::string& target);
std::string read_file(const std::string& path);

// Loads a command's TASK argument. If stdin is a terminal, prompts for a required password that is not configured.
task_file load_task(const std::vector<std::string>& argument);

}  // namespace penstock
