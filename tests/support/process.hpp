#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace penstock::testing {

using namespace std::chrono_literals;
using string_list = std::vector<std::string>;

// Deleted recursively on destruction.
class temporary_directory {
 public:
  temporary_directory();
  temporary_directory(const temporary_directory&) = delete;
  temporary_directory& operator=(const temporary_directory&) = delete;
  ~temporary_directory();

  // Returns the file's path.
  std::string write(const std::string& name, std::string_view text) const;

  std::filesystem::path path;
};

struct process_result {
  int status = 0;  // the exit status, or 128 plus the number of the terminating signal
  std::string out;
  std::string err;
};

// A child process without a terminal. The destructor kills it.
class process {
 public:
  // `environment` has NAME=VALUE entries to add.
  explicit process(string_list command, string_list environment = {});
  process(const process&) = delete;
  process& operator=(const process&) = delete;
  ~process();

  void signal(int number) const;
  bool has_exited();
  [[nodiscard]] std::string read_log() const;

  // Waits for the process to exit. Throws after `timeout`.
  process_result wait(std::chrono::seconds timeout = 180s);

 private:
  temporary_directory directory_;
  int pid_ = 0;
  std::optional<int> status_;
};

// Polls `condition` until it is true. After `timeout`, throws an error that includes `description`.
void wait_until(std::string_view description, const std::function<bool()>& condition,
                std::chrono::seconds timeout = 60s);

std::string get_environment_variable(const char* name, std::string_view default_value = "");

}  // namespace penstock::testing
