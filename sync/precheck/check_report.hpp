#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "schema/text.hpp"

namespace penstock {

enum class check_status : std::uint8_t { pass, warn, fail };

struct check_result {
  std::string item;
  check_status result = check_status::pass;
  std::string message;  // for a warning or a failure, the cause and the next step
};

struct check_report {
  std::vector<check_result> items;

  void add(std::string item, check_status result, std::string message) {
    items.push_back({std::move(item), result, std::move(message)});
  }

  // Adds `problem` with `severity`, or a pass with `pass_message` if `problem` is empty.
  void add(std::string item, check_status severity, std::string problem, std::string pass_message) {
    problem.empty() ? add(std::move(item), check_status::pass, std::move(pass_message))
                    : add(std::move(item), severity, std::move(problem));
  }

  // Lists the first few `names`, followed by `consequence`. Adds a pass if `names` is empty.
  void add_list(std::string item, check_status severity, std::vector<std::string> names, std::string_view consequence) {
    constexpr std::size_t max_listed_names = 6;
    const std::string suffix =
        names.size() > max_listed_names ? fmt::format(" and {} more", names.size() - max_listed_names) : "";
    names.resize(std::min(names.size(), max_listed_names));
    add(std::move(item), severity, names.empty() ? "" : fmt::format("{}{}: {}", join(names, ", "), suffix, consequence),
        "none");
  }

  [[nodiscard]] bool has_failed() const {
    return std::ranges::contains(items, check_status::fail, &check_result::result);
  }
};

}  // namespace penstock
