#include <span>

#include "runner/cli/command_line.hpp"

int main(int count, char** arguments) {
  const std::span<char*> all(arguments, static_cast<std::size_t>(count));
  return penstock::run_command_line({all.begin() + 1, all.end()});
}
