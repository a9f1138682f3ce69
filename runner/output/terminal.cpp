#include "runner/output/terminal.hpp"

#include <iostream>

#include <fmt/chrono.h>
#include <unistd.h>

#include "schema/text.hpp"
#include "schema/values/charset.hpp"

namespace penstock {
namespace {

constexpr std::size_t max_column_width = 70;

std::string_view get_environment_variable(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

std::size_t count_code_points(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }));
}

}  // namespace

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && (stream == stdin || get_environment_variable("TERM") != "dumb");
}

bool has_color(std::FILE* stream) { return is_terminal(stream) && get_environment_variable("NO_COLOR").empty(); }

std::string colorize_text(std::string_view text, text_color color, std::FILE* stream) {
  static constexpr std::array codes{0, 32, 33, 31, 1};
  return color == text_color::plain || !has_color(stream)
             ? std::string(text)
             : fmt::format("\033[{}m{}\033[0m", codes.at(std::to_underlying(color)), text);
}

std::string make_printable(std::string_view text) {
  std::string result = charset().convert(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return result;
}

std::string format_count(std::uint64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string format_bytes(std::uint64_t bytes) {
  static constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1000 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit > 0 && amount < 10 ? 1 : 0, units.at(unit));
}

std::string format_duration(double seconds) {
  const auto whole_seconds = static_cast<std::int64_t>(seconds);
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 60) return fmt::format("{:.1f} s", seconds);
  return whole_seconds < 3600 ? fmt::format("{} min {} s", whole_seconds / 60, whole_seconds % 60)
                              : fmt::format("{} h {} min", whole_seconds / 3600, whole_seconds / 60 % 60);
}

std::string format_quantity(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_time(std::int64_t unix_seconds) {
  return fmt::format("{:%FT%TZ}", std::chrono::sys_seconds(std::chrono::seconds(unix_seconds)));
}

text_table::text_table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    is_right_aligned_.push_back(heading.starts_with('>'));
    if (heading.starts_with('>')) heading.erase(0, 1);
  }
  rows_.emplace_back(std::move(headings), text_color::heading);
}

void text_table::add(std::vector<std::string> cells, text_color color) {
  for (std::string& cell : cells) cell = make_printable(cell);
  rows_.emplace_back(std::move(cells), color);
}

std::string text_table::to_text() const {
  std::vector<std::size_t> widths(is_right_aligned_.size());
  for (const auto& [cells, color] : rows_ | std::views::drop(1)) {
    for (std::size_t i = 0; i < cells.size(); ++i)
      widths[i] = std::max(widths[i], std::min(count_code_points(cells[i]), max_column_width));
  }
  std::string result;
  for (const auto& [cells, color] : rows_) {
    std::string line;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell =
          colorize_text(cells[i], i == 0 || color == text_color::heading ? color : text_color::plain);
      const std::size_t width = std::max(widths[i], rows_[0].first[i].size());
      const std::string padding(width - std::min(width, count_code_points(cells[i])), ' ');
      line += (is_right_aligned_[i] ? padding + cell : cell + padding) + "  ";
    }
    result += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return rows_.size() > 1 ? result : "";
}

bool prompt_for_confirmation(const std::string& question) {
  std::ignore = std::fflush(stdout);
  fmt::print(stderr, "{} [y/N] ", question);
  std::string answer;
  std::getline(std::cin, answer);
  return is_one_of(trim(answer), "y yes");
}

std::string prompt_for_secret(std::string_view prompt) {
  const char* secret = getpass(std::string(prompt).c_str());
  return secret == nullptr ? "" : secret;
}

}  // namespace penstock
