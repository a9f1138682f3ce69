#include "tests/support/process.hpp"

#include <algorithm>
#include <csignal>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runner/config/task_file.hpp"

namespace penstock::testing {
namespace {

std::vector<char*> build_argument_array(string_list& list) {
  std::vector<char*> result;
  for (std::string& word : list) result.push_back(word.data());
  result.push_back(nullptr);
  return result;
}

}  // namespace

temporary_directory::temporary_directory() {
  std::string name = std::filesystem::temp_directory_path() / "penstock-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create a temporary directory");
  path = name;
}

temporary_directory::~temporary_directory() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

std::string temporary_directory::write(const std::string& name, std::string_view text) const {
  std::ofstream(path / name, std::ios::binary) << text;
  return path / name;
}

process::process(string_list command, string_list environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    if (std::ranges::none_of(environment, [&](const std::string& variable) { return variable.starts_with(name); }))
      environment.emplace_back(inherited);
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, directory_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, directory_.write("err", "").c_str(), O_WRONLY, 0);
  const int error = posix_spawnp(&pid_, command[0].c_str(), &files, nullptr, build_argument_array(command).data(),
                                 build_argument_array(environment).data());
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::runtime_error("cannot run " + command[0]);
}

process::~process() {
  signal(SIGKILL);
  if (!status_) waitpid(pid_, nullptr, 0);
}

void process::signal(int number) const {
  if (!status_) kill(pid_, number);
}

bool process::has_exited() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_)
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return status_.has_value();
}

std::string process::read_log() const { return read_file(directory_.path / "err"); }

process_result process::wait(std::chrono::seconds timeout) {
  try {
    wait_until("a process to exit", [&] { return has_exited(); }, timeout);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what() + ('\n' + read_log()));
  }
  return {status_.value_or(0), read_file(directory_.path / "out"), read_log()};
}

void wait_until(std::string_view description, const std::function<bool()>& condition, std::chrono::seconds timeout) {
  const auto start_time = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start_time;
    if (waited > timeout) throw std::runtime_error(fmt::format("timed out waiting for {}", description));
    std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(1ms + waited / 20, 100ms));
  }
}

std::string get_environment_variable(const char* name, std::string_view default_value) {
  const char* value = std::getenv(name);
  return std::string(value == nullptr ? default_value : value);
}

}  // namespace penstock::testing
